import subprocess
import sys

import nbformat
import pytest

from tests.support.waiting import is_alive, pids_in

HELLO = "tasks:\n- {id: a, command: echo hello}"


def test_loading_twice_is_harmless(kernel):
    kernel.run("%load_ext tagma_nb\n%reload_ext tagma_nb")
    kernel.run(f"%%tagma\n{HELLO}")
    assert kernel.run("print(_run['a'].value, len(get_ipython().input_transformers_post))") == "hello 1\n"


def test_define_draws_and_runs_nothing(kernel):
    cell = kernel.send("%%tagma p --define\ntasks:\n- {id: a, command: touch ran}\n- {id: b, python: later}")
    assert kernel.finish(cell)["status"] == "ok"
    assert "run the cell that defines" in kernel.shown(cell)["text/html"]
    assert "<svg" in kernel.shown(cell)["image/svg+xml"]
    assert not (kernel.folder / "ran").exists()
    assert kernel.run("def later(): return 7\nprint(p.run(only='b')['b'].value)") == "7\n"


def test_options_take_variables_with_spaces_whole(kernel):
    (kernel.folder / "my data").mkdir()
    kernel.run("folder = 'my data'; who = \"Bob's\"")
    kernel.run(
        "%%tagma r --workdir $folder --only b --input 'sizes=[1, 2]' --input v={who}  # a comment\n"
        "tasks:\n- {id: a, command: touch a}\n- id: b\n  command: echo {{inputs.sizes}} {{inputs.v}} > b"
    )
    assert [file.read_text() for file in (kernel.folder / "my data").glob("[ab]")] == ["[1,2] Bob's\n"]


def test_problems_have_the_lines_that_the_editor_shows(kernel):
    reply = kernel.error("# A comment above the magic\n\n%%tagma\ntasks:\n- id: a\n  comand: ls")
    assert "line 6" in reply["evalue"] and "`command`" in reply["evalue"]
    assert len(reply["traceback"]) == 1


def test_a_misspelt_option_stops_the_notebook(kernel):
    assert "Did you mean `--background`?" in kernel.error(f"%%tagma --backgrond\n{HELLO}")["evalue"]


def test_text_that_looks_like_python_prompts_reaches_the_task_unchanged(kernel):
    kernel.run("%%tagma r\ntasks:\n- id: a\n  command: |\n    cat <<'X'\n    >>> 1\n    ... $HOME {x}\n    X")
    assert kernel.run("print(r['a'].value)") == ">>> 1\n... $HOME {x}\n"


def test_running_a_background_cell_again_replaces_its_run(kernel):
    cell = "%%tagma --background\ntasks:\n- id: a\n  command: echo $$ >> twice; exec sleep {}"
    kernel.run(cell.format(600), cell_id="one")
    kernel.run("first = _run")
    pids_in(kernel.folder / "twice", 1)
    kernel.run(cell.format(601), cell_id="one")
    assert [is_alive(pid) for pid in pids_in(kernel.folder / "twice", 2)] == [False, True]
    assert kernel.run("print(first.reason); _run.abort(); _run.wait()") == "its cell was run again\n"


def test_a_decision_counts_once_and_only_for_its_own_lap(kernel):
    cell = kernel.send(
        "%%tagma r --no-raise\ntasks:\n- {id: a, command: echo, trigger: manual, loop: {to: a, max_laps: 9}}"
    )
    widget = kernel.widget(cell)
    first = kernel.cards(widget)[0]["id"]
    kernel.tell(widget, do="decide", id=first, outcome="approved")
    kernel.until(lambda: kernel.cards(widget)[0]["id"] != first)
    kernel.tell(widget, do="decide", id=first, outcome="approved")
    kernel.click(widget, "rejected")
    kernel.finish(cell)
    assert kernel.run("print([lap.status for lap in r['a'].history])") == "['success', 'blocked']\n"


def test_the_view_sends_at_most_ten_messages_a_second(kernel):
    cell = kernel.send("%%tagma r\ntasks:\n- {id: a, for_each: range(1500), command: seq 500, max_concurrency: 1}")
    widget = kernel.widget(cell)
    kernel.tell(widget, do="hello")
    kernel.tell(widget, do="select", task=0, path=[[None, None]], page=0, whole_log=False)
    kernel.finish(cell)
    times = [
        each["header"]["date"]
        for each in kernel.messages
        if each["msg_type"] == "comm_msg" and each["content"]["comm_id"] == widget
    ]
    assert 3 < len(times) <= 10 * (times[-1] - times[0]).total_seconds() + 2


def test_prints_displays_and_plots_stay_with_their_tasks(kernel):
    kernel.run(
        "import threading\nboth = threading.Barrier(2)\n"
        "def draw(item):\n"
        "    import matplotlib.pyplot as plt\n"
        "    plt.plot([0, item]); both.wait(60); print('task', item); display({'shown': item}); plt.title(str(item))\n"
        "    lines = len(plt.gca().lines)\n"
        "    if item == 1: plt.show()\n"
        "    return lines"
    )
    cell = kernel.send("%%tagma r\ntasks:\n- {id: a, for_each: [1, 2], python: draw}")
    assert kernel.finish(cell)["status"] == "ok"
    assert (kernel.printed(cell), len(kernel.displays(cell))) == ("", 1)
    shown = "[(i.stdout, [d['text/plain'][:7] for d in i.displays]) for i in r['a'].items]"
    expected = [(f"task {item}\n", ["{'shown", "<Figure"]) for item in (1, 2)]
    assert kernel.run(f"print(r['a'].value, {shown})") == f"[1, 1] {expected}\n"
    own = kernel.send("import matplotlib.pyplot as plt; plt.plot([1]); print('mine')")
    kernel.finish(own)
    assert "image/png" in kernel.shown(own) and kernel.printed(own) == "mine\n"


def test_a_notebook_run_by_another_works(kernel):
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(f"%%tagma inner\n{HELLO}")]),
        kernel.folder / "x.ipynb",
    )
    assert kernel.run("%run x.ipynb\nprint(inner['a'].value)") == "hello\n"


def test_the_line_magic_runs_and_checks_files(kernel):
    (kernel.folder / "p.yaml").write_text(HELLO)
    assert "valid" in kernel.run("%tagma check p.yaml")
    assert kernel.run("%tagma run p.yaml\nprint(_run['a'].value)") == "hello\n"


def test_a_notebook_pipeline_can_be_used_by_another(kernel):
    kernel.run(
        "%%tagma greet --define\ninputs: {who: {required: true}}\ntasks:\n- id: hi\n  command: echo hi {{inputs.who}}"
    )
    kernel.run("%%tagma r\ntasks:\n- {id: a, uses: greet, for_each: [x, y], inputs: {who: {from: item}}}")
    assert kernel.run("print(r['a'].value)") == "[{'hi': 'hi x'}, {'hi': 'hi y'}]\n"


def test_terminal_ipython(tmp_path):
    (tmp_path / "cell.ipy").write_text(f"%%tagma r\n{HELLO}")
    done = subprocess.run(
        [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "--ext=tagma_nb", "cell.ipy"],
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "✓ a  success" in done.stdout and "hello" in done.stdout


def test_where_the_widget_does_not_load_the_cell_says_how_else_to_answer(kernel):
    cell = kernel.send("%%tagma\ntasks: [{id: ship, command: echo, trigger: manual}]")
    kernel.until(lambda: len(kernel.displays(cell)) == 2)
    command = kernel.shown(cell)["text/plain"].split("`")[1].split()
    assert subprocess.run([sys.executable, "-m", "tagma_nb", *command[1:]], cwd=kernel.folder).returncode == 0
    assert (kernel.finish(cell)["status"], kernel.shown(cell)["text/plain"]) == ("ok", "")


def test_step_does_not_hang_where_nobody_can_click_and_a_dry_run_runs_nothing(kernel):
    kernel.run("%%tagma --step\ntasks: [{id: a, command: echo}]", attended=False)
    kernel.finish(
        cell := kernel.send("%%tagma --dry-run --input x=5\ntasks: [{id: a, command: 'touch dry{{inputs.x}}'}]")
    )
    assert ("touch dry5" in kernel.shown(cell)["text/html"], (kernel.folder / "dry5").exists()) == (True, False)


def test_a_traceback_shows_the_users_cell_and_not_the_librarys_insides(kernel):
    kernel.run("import pandas\ndef typo(): return pandas.DataFrame({'sales': [1]})['salez']")
    kernel.run("%%tagma r --no-raise\ntasks: [{id: a, python: typo}]")
    lines = kernel.run("print(r['a'].stderr)").strip().splitlines()
    assert ("Cell In[" in lines[1], "['salez']" in lines[2], lines[-1], "pandas/" in "".join(lines)) == (
        True,
        True,
        "KeyError: 'salez'",
        False,
    )


@pytest.mark.parametrize(
    ("topic", "said"),
    [("max_laps", "in `loop`"), ("message", "in `manual`"), ("--step", "Next button"), ("gate", "Waits for a person")],
)
def test_help_knows_nested_keys_options_and_common_words(kernel, topic, said):
    assert said in kernel.run(f"%tagma help {topic}")


def test_a_refused_definition_or_server_leaves_no_old_one_behind(kernel):
    kernel.run("%%tagma old --define\ntasks: [{id: a, command: echo}]")
    kernel.error("%%tagma old --define\ntasks: [{id: a}]")
    (file := kernel.folder / "served.yaml").write_text("{start_on: {file: in/*}, tasks: [{id: a, command: echo}]}")
    kernel.run("%tagma serve served.yaml")
    file.write_text("tasks: [")
    kernel.error("%tagma serve served.yaml")
    assert kernel.run("print('old' in globals(), _server.has_stopped.is_set())") == "False True\n"


def test_a_run_from_python_gets_a_view_when_it_needs_a_person(kernel):
    cell = kernel.send(
        "import tagma_nb\nprint(tagma_nb.load_pipeline('tasks: [{id: a, command: echo, trigger: manual}]').run().status)"
    )
    kernel.click(kernel.widget(cell))
    assert (kernel.finish(cell)["status"], kernel.printed(cell)) == ("ok", "success\n")
