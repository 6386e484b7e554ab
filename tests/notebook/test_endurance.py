from tests.support.kernel import running_kernel
from tests.support.waiting import until

SET_UP = """
import gc, threading, time, psutil
from tagma_nb import Run
def f(a): return a
CELL = "tasks: [{id: a, command: echo}, {id: f, python: f, depends_on: a}]"
def many(count):
    for index in range(count):
        get_ipython().run_cell_magic("tagma", "", CELL)
def at_once():
    for index in range(20):
        get_ipython().run_cell_magic("tagma", f"r{index} --background", CELL.replace("echo", "sleep 0.5"))
    assert all(globals().pop(f"r{index}").wait().success for index in range(20))
def held():
    deadline = time.monotonic() + 30
    while any(each.name.startswith("tagma") for each in threading.enumerate()) and time.monotonic() < deadline:
        time.sleep(0.05)
    time.sleep(0.5)
    gc.collect()
    process, objects = psutil.Process(), gc.get_objects()
    return threading.active_count(), process.num_fds(), len(process.children(True)), sum(isinstance(each, Run) for each in objects), len(objects)
"""


def test_a_kernel_keeps_nothing_of_the_runs_that_it_has_dropped(tmp_path_factory):
    with running_kernel(tmp_path_factory.mktemp("k")) as kernel:
        kernel.run(f"{SET_UP}\nmany(20); at_once()")
        *before, objects_before = eval(kernel.run("print(held())"))
        kernel.run("many(200); at_once()")

        def is_as_before():
            """ipykernel closes the sockets of ended threads every ten seconds."""
            *after, objects = eval(kernel.run("print(held())"))
            return all(map(int.__le__, after, before)) and objects

        assert until(is_as_before) - objects_before < 600
