"""A random project: a notebook, its modules, files and variables, and a pipeline. Each task has one setting to edit."""

import json
import os
import zlib
from dataclasses import dataclass, field

KINDS = {
    "body": ("", "{n}"),
    "flag": ("FLAG_{t} = {n} > 1", "FLAG_{t}"),
    "dict": ("CONFIG_{t} = {{'deep': [{{'rate': {n}}}], 'tags': {{'x', 'y', 'z'}}}}", "CONFIG_{t}['deep']"),
    "long text": ("TEXT_{t} = 'x' * 300_000 + '{n}' + 'x' * 300_000", "TEXT_{t}[300_000]"),
    "array": ("ARRAY_{t} = numpy.zeros(100_000); ARRAY_{t}[77_777] = {n}", "int(ARRAY_{t}.sum())"),
    "closure": ("get_{t} = (lambda n: lambda: n)({n})", "get_{t}()"),
    "helper": ("HELPERS_{t} = {{'a': lambda: {n}}}", "HELPERS_{t}['a']()"),
    "class": ("class Model_{t}:\n    rate = {n}\nMODEL_{t} = Model_{t}()", "MODEL_{t}.rate"),
    "default": ("def default_{t}(n={n}): return n", "default_{t}()"),
    "module": ("import helpers_{t}", "helpers_{t}.get()"),
    "late module": ("def late_{t}():\n    import helpers_{t}\n    return helpers_{t}.N", "late_{t}()"),
    "file": ("", "open(os.path.join(HOME(), 'data_' + '{t}')).read()"),
    "folder": ("", "sorted(os.listdir(os.path.join(HOME(), 'folder_' + '{t}')))"),
    "environment": ("", "os.environ['SETTING_{t}']"),
    "variable": ("given_{t} = [{n}]", "given_{t}"),
    "input default": ("", "given_{t}"),
    "task input": ("", "given_{t}"),
    "script": None,
    "command": None,
}
WRAPPERS = ["{}", "{{'n': {}}}", "numpy.full(50_000, {})", "Box({})"]
NOTEBOOK = """
import os, signal, zlib, numpy
HOME = os.getcwd
class Box:
    def __init__(self, n): self.n = n
def number(value):
    if isinstance(value, list): return [number(each) for each in value]
    if isinstance(value, numpy.ndarray): return int(value[-1])
    return value.n if isinstance(value, Box) else value['n'] if isinstance(value, dict) else value
def work(name, *parts):
    if os.access(f'fault-{name}', os.F_OK): raise RuntimeError('a fault')
    if os.access(f'kill-{name}', os.F_OK): os.kill(os.getpid(), signal.SIGKILL)
    with open('calls', 'a') as calls: calls.write(name + ' ')
    return zlib.crc32(repr([name, parts]).encode())
"""


@dataclass
class Step:
    name: str
    kind: str
    reads: list[str]
    after: list[str]
    wrapper: str
    shape: str
    keep: bool
    setting: int = 1
    prints: bool = False


@dataclass
class Project:
    steps: list[Step] = field(default_factory=list)

    @classmethod
    def random(cls, chance):
        project = cls()
        for index in range(chance.randint(3, 7)):
            kind, names = chance.choice(list(KINDS)), [step.name for step in project.steps]
            needs = chance.sample(names, min(len(names), chance.choice([0, 1, 1, 2])))
            reads = [name for name in needs if KINDS[kind] and chance.random() < 0.8]
            shape = chance.choice(["plain", "plain", "plain", "items", "laps"]) if KINDS[kind] else "plain"
            keep = not KINDS[kind] or chance.random() < 0.85
            project.steps.append(Step(f"t{index}", kind, reads, needs, chance.choice(WRAPPERS), shape, keep))
        return project

    def touched_by(self, edited, reprinted):
        """The tasks that may run again. One that reads a value is not touched by a `print` in what made it."""
        changed, rewritten = set(edited), set(edited) | set(reprinted)
        for step in self.steps:
            if changed & set(step.reads):
                changed.add(step.name)
            if step.name in changed or rewritten & set(step.after) - set(step.reads):
                rewritten.add(step.name)
        return rewritten

    def write(self, folder, cache):
        """Returns the environment that goes with it."""
        files = {"notebook.txt": self.notebook(), "p.yaml": json.dumps(self.pipeline(cache))}
        for step in self.steps:
            files[f"data_{step.name}"] = str(step.setting)
            files[f"script_{step.name}.sh"] = f"echo {step.setting}"
            files[f"helpers_{step.name}.py"] = f"N = {step.setting}\ndef get(): return {step.setting}"
            files |= {f"folder_{step.name}/{n}": "" for n in range(step.setting)}
        for name, text in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
        return {f"SETTING_{step.name}": str(step.setting) for step in self.steps}

    def notebook(self):
        cells = [NOTEBOOK]
        for step in (step for step in self.steps if KINDS[step.kind]):
            setup, setting = (each.format(t=step.name, n=step.setting) for each in KINDS[step.kind])
            given = [f"given_{step.name}"] * setting.startswith("given")
            own = {"items": ["item"], "laps": ["previous"]}.get(step.shape, [])
            parts = ", ".join([setting, *(f"number({name})" for name in step.reads + own)])
            value = step.wrapper.format(f"work({step.name!r}, {parts})")
            cells += [
                setup,
                f"def make_{step.name}({', '.join(step.reads + own + given)}): {'print(); ' * step.prints}return {value}",
            ]
        return "\n".join(cells)

    def pipeline(self, cache):
        tasks, inputs = [], {}
        for step in self.steps:
            task = {"id": step.name, "depends_on": step.after, "keep": step.keep}
            if KINDS[step.kind] is None:
                says = f"sh script_{step.name}.sh" if step.kind == "script" else f"echo {step.setting}"
                task |= {"command": f"echo {step.name} >> calls; {says}", "cache": cache}
            else:
                task["python"] = f"make_{step.name}"
            if step.kind == "input default":
                inputs[f"given_{step.name}"] = {"default": step.setting}
            if step.kind == "task input":
                task["inputs"] = {f"given_{step.name}": step.setting}
            if step.shape == "items":
                task["for_each"] = [1, 2, 2]
            if step.shape == "laps":
                task["loop"] = {"to": step.name, "when": "lap < 3", "max_laps": 3}
            tasks.append(task)
        return {"name": "p", "cache": cache, "inputs": inputs, "tasks": tasks}

    def expected(self):
        """What a plain Python program gives, with no part of ours in it."""
        values = {}
        for step in self.steps:
            n = step.setting
            setting = {
                "flag": n > 1,
                "dict": [{"rate": n}],
                "folder": [str(each) for each in range(n)],
                "variable": [n],
            }
            setting = str(n) if step.kind in ("long text", "file", "environment") else setting.get(step.kind, n)

            def work(*own, step=step, setting=setting):
                return zlib.crc32(repr([step.name, (setting, *map(values.get, step.reads), *own)]).encode())

            by_shape = {"plain": work(), "items": [work(1), work(2), work(2)], "laps": work(work(work(None)))}
            values[step.name] = by_shape[step.shape] if KINDS[step.kind] else str(n)
        return values


def act(how, names):
    """Run the notebook of the current folder in `names`, and then the pipeline. Returns each task's status and value."""
    from pathlib import Path

    from tagma_nb import NoValue, load_pipeline, open_run, resume

    exec(Path("notebook.txt").read_text(), names)
    if how == "run":
        run = load_pipeline(Path("p.yaml")).run(namespace=names)
    else:
        run = resume("p", namespace=names) if how == "resume" else open_run("p").rerun(how, namespace=names)

    def value(task):
        try:
            return names["number"](task.value)
        except NoValue:
            return None

    return {name.removeprefix("main."): [task.status, value(task)] for name, task in run.tasks.items()}


if __name__ == "__main__":
    import sys

    sys.path.insert(0, os.getcwd())
    print(json.dumps(act(sys.argv[1], {"__name__": "__main__"})))
