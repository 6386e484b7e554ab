"""Writing a notebook's pipeline to a folder, from which `tagma run` can run it."""

import ast
import contextlib
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..engine.plan.plan import BoundTool, Plan
from ..engine.plan.planner import Planner
from ..engine.plan.secret_uses import SecretUses
from ..engine.plan.secrets import masker_for
from ..plugins.modules import importable
from ..plugins.reloading import packages_imported_in
from ..process import child_environment
from ..spec.names import matching_key
from ..spec.problems import TagmaError, listing
from ..spec.resolve import entries
from ..spec.shorthand import map_tasks
from ..spec.writer import to_yaml
from ..store.detection import secrets_within
from ..store.masking import Masker
from .export_check import differences
from .module_writer import LONGEST_CONSTANT, ModuleWriter
from .pipeline import Pipeline
from .run import Run


def export(source: Run | Pipeline, name: str, folder: Path, namespace: Mapping[str, Any]) -> str:
    """Returns what was written, and what could not be carried. Raises TagmaError."""
    spec, environment = source.spec.written or source.spec, child_environment()
    given = source.control.prepared.inputs if isinstance(source, Run) else {}
    plan = Planner(namespace, environment).plan(spec, [*given, *(spec.config.inputs or ())], extras=given)
    declared = {key: namespace[key] for key in spec.config.inputs or () if key in namespace}
    values = {key: value for key, value in declared.items() if not (spec.config.inputs or {})[key].has("value")}
    values |= plan.variables | given
    exporter = _Exporter(name, namespace, masker_for(plan, SecretUses(plan), values, environment, namespace))
    exporter.add_pipeline(name, plan, values)
    files = exporter.files(spec.code_dir)
    _write(folder, files)
    notes = list(exporter.notes())
    return "\n".join(
        [
            f"Wrote {listing(files, 'and')} to {folder}.",
            f"Run it with `tagma run {shlex.quote(str(folder / f'{name}.yaml'))}`. Data files were not copied: "
            "their paths are taken from the folder that you run it in.",
            *(["It could not carry everything:", *(f"- {note}" for note in notes)] if notes else []),
        ]
    )


class _Exporter:
    def __init__(self, name: str, namespace: Mapping[str, Any], mask: Masker) -> None:
        self._module, self._namespace, self._mask = f"{name}_tasks", namespace, mask
        self._writer = ModuleWriter(namespace, namespace.get("_ih", ()), mask)
        self._pipelines: dict[str, str] = {}
        self._functions: dict[str, Any] = {}
        self._packages: set[str] = set()
        self._notes: list[str] = []
        self._variables: list[str] = []
        self._is_private = False

    def add_pipeline(self, name: str, plan: Plan, values: Mapping[str, Any]) -> None:
        spec, tasks = plan.spec.written or plan.spec, {task.where: task for task in plan.spec.tasks}
        self._packages.update(each.partition(".")[0] for each in spec.config.plugins)
        inputs, fixed, added = dict(spec.raw.get("inputs", {})), {}, []
        defaulted = {
            each.name
            for bound in plan.tasks
            if bound.function
            for each in bound.function.parameters
            if each.name not in bound.origins
        }
        self._is_private |= any(task.settings.keep is False for task in spec.tasks)
        self._variables += values
        for key, value in values.items():
            key = matching_key(inputs, key) or key
            declared = {**inputs[key]} if isinstance(inputs.get(key), dict) else {}
            declared.pop("value", None)
            if _is_yaml(value) and not self._mask.finds(repr(value)):
                if key in defaulted:  # As an input, it would also take the place of that default.
                    fixed[key] = value
                else:
                    inputs[key] = declared | {"default": value}
            elif not isinstance(value, str) and key not in defaulted and self._writer.add(key, value):
                self._writer.add_source(f"def get_{key}():\n    return {key}")
                added.append({"id": key, "python": f"{self._module}:get_{key}"})
                inputs.pop(key, None)
            else:
                declared.pop("default", None)
                inputs[key] = declared | {"required": True}
                self._writer.forget(key)
                self._notes.append(f"`{key}` is now a required input. Give it with `--input`, or have a task make it.")

        def exported(where: Any, keys: dict[str, Any]) -> Any:
            bound, keys = plan.tasks[tasks[where].index], dict(keys)
            if own := {
                each.name: {"value": fixed[each.name]}
                for each in bound.reads
                if each.kind == "outside" and each.name in fixed
            }:
                keys["inputs"] = own | keys.get("inputs", {})
            if bound.function:
                keys["python"] = self._reference(keys["python"], bound.function.call)
            elif task_tools := [each.config.model_dump(exclude_defaults=True) for each in bound.tools]:
                keys["tools"] = [self._tool(tool, own) for tool, own in zip(bound.tools, task_tools, strict=True)]
            elif bound.child and bound.child.spec.source and bound.child.spec.source.file:
                self._notes.append(f"`{keys['uses']}` was not copied. Like a data file, it is taken from the workdir.")
            elif bound.child:
                self.add_pipeline(keys["uses"], bound.child, bound.child.variables)
                self._notes.append(
                    f"`{keys['uses']}.yaml` is taken from the workdir, so run it in the exported folder."
                )
                keys["uses"] += ".yaml"
            if bound.answer_class:
                keys["schema"] = self._reference(keys["schema"], bound.answer_class)
            if keys["id"] == keys.get("python", "").rpartition(":")[2]:
                del keys["id"]
            return keys["python"] if keys.keys() == {"python"} else keys

        raw = map_tasks(spec.raw, exported)
        group = entries(raw, "tracks")[0][1] if "tracks" in raw else raw
        group["tasks"] = [*added, *(task for _, task in entries(group, "tasks"))]
        raw.pop("inputs", None)
        self._pipelines[f"{name}.yaml"] = to_yaml({"name": spec.name, **({"inputs": inputs} if inputs else {}), **raw})

    def files(self, code_dir: Path) -> dict[str, bytes]:
        texts = self._pipelines | ({f"{self._module}.py": self._writer.text} if self._writer.text.strip() else {})
        modules = dict(_local_modules(code_dir, self._packages | self._writer.packages))
        texts |= {name: data.decode(errors="surrogateescape") for name, data in modules.items()}
        self._mask.add(each for name, text in texts.items() if name.endswith(".py") for each in _passwords_in(text))
        for name in (name for name, text in texts.items() if self._mask.finds(text)):
            self._notes.append(f"A secret in `{name}` was replaced by `***`. Read it from the environment.")
        with importable(code_dir):
            self._notes += differences(self._writer, f"{self._module}.py", self._functions, self._namespace)
        return {name: self._mask(text).encode(errors="surrogateescape") for name, text in texts.items()}

    def notes(self) -> Iterator[str]:
        for name, what in self._writer.left_out.items():
            yield f"`{name}` ({what}) cannot be written as code. Define it in the module, or have a task make it."
        for name in self._writer.secrets:
            yield f"`{name}` is a secret, so it is read from the environment variable of that name."
        if self._is_private and (data := sorted({*self._variables, *self._writer.constants})):
            yield f"The pipeline has `keep: false`, but these files hold the values of {listing(data, 'and')}."
        yield from self._notes

    def _tool(self, tool: BoundTool, keys: dict[str, Any]) -> dict[str, Any]:
        if tool.function:
            return keys | {"python": self._reference(keys["python"], tool.function.call)}
        self._notes.append(f"The tool `{keys['uses']}` was not copied. It must be a file in the workdir.")
        return keys

    def _reference(self, reference: str, function: Any) -> str:
        if ":" in reference:
            self._packages.add(reference.partition(":")[0].partition(".")[0])
            self._functions[reference] = function
            return reference
        names = (name for name, each in list(self._namespace.items()) if each is function and not name.startswith("_"))
        path = next(names, reference.strip("<>")) if reference.startswith("<") else reference
        first = path.partition(".")[0]
        if self._writer.add(first, function if first == path else self._namespace[first]) and first == path:
            self._functions[path] = function
        return f"{self._module}:{path}"


def _passwords_in(source: str) -> Iterator[str]:
    """Texts that are assigned or passed under a secret's name."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            match node:
                case (
                    ast.keyword(arg=str(name), value=ast.Constant(value=str(text)))
                    | ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str(text)))
                ):
                    yield from secrets_within(name, text)


def _is_yaml(value: Any) -> bool:
    """Whether it reads back from a file as the same, and is short."""
    if type(value) in (list, dict):
        parts = value.values() if type(value) is dict else value
        has_text_keys = type(value) is list or all(type(key) is str for key in value)
        return len(value) < 1000 and has_text_keys and all(map(_is_yaml, parts)) and len(repr(value)) < LONGEST_CONSTANT
    return value is None or type(value) in (bool, int, float) or (type(value) is str and len(value) < LONGEST_CONSTANT)


def _local_modules(folder: Path, packages: set[str]) -> Iterator[tuple[str, bytes]]:
    """The files of those that are in the folder, and of those that they import."""
    pending = sorted(packages)
    for package in pending:
        for file in filter(Path.is_file, [folder / f"{package}.py", *sorted((folder / package).rglob("*.py"))]):
            yield file.relative_to(folder).as_posix(), (source := file.read_bytes())
            with contextlib.suppress(SyntaxError, ValueError):
                pending += set(packages_imported_in(ast.parse(source))).difference(pending)


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        for name, data in files.items():
            if (folder / name).exists() and (folder / name).read_bytes() != data:
                raise TagmaError(f"{folder / name} exists, with other contents. Remove it, or choose another folder.")
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    except OSError as error:
        raise TagmaError(f"cannot write to {error.filename}: {error.strerror}. Choose another folder.") from None
