"""Resolving the names that a pipeline itself defines. These are checked at load, without a notebook."""

import contextlib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from .bindings import Binding, InputBinding
from .problems import Problems, Where, did_you_mean, listing, nearest
from .resolved import Spec, Task

SPECIAL = ("item", "lap", "attempt", "previous", "tasks")
_STREAMS = {"stdout": "stdout", "stderr": "stderr", "normalizedOutput": "normalized_output", "exitCode": "exit_code"}
_STREAMS |= {field: field for field in _STREAMS.values()}


class Origin(NamedTuple):
    """`binding` is one of the task's own inputs, `outside` a pipeline input or a notebook variable."""

    kind: Literal["binding", "special", "output", "value", "stream", "outside", "memory"]
    name: str = ""
    task: int = -1
    path: tuple[str, ...] = ()
    """The fields that a dotted `from` takes out of the value; or the key of a `matrix`, within `item`."""

    def is_special(self, name: str) -> bool:
        return self.kind == "special" and self.name == name


class Need(NamedTuple):
    """A task reads a name that only tasks which are not upstream of it offer."""

    task: Task
    name: str
    offers: tuple[Task, ...]
    is_optional: bool = False
    """A default or a notebook variable would do, if the tasks turn out to be downstream."""


class Unresolved(Exception):
    """A name or a `from` cannot be resolved. The message says why."""


@contextlib.contextmanager
def reporting(problems: Problems, where: Where) -> Iterator[None]:
    """Record an `Unresolved` as a problem at `where`."""
    try:
        yield
    except Unresolved as error:
        problems.add(where, str(error))


def python_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name.replace("-", "_"))


class Names:
    def __init__(self, spec: Spec, *, infers: bool = False) -> None:
        """If it `infers`, a name that lacks its edge is noted in `needs`, and not refused."""
        self.spec, self.infers = spec, infers
        self.needs: list[Need] = []
        self._by_name: dict[str, list[Task]] = defaultdict(list)
        self._direct_outputs_cache: dict[int, dict[str, list[Task]]] = {}

    @cached_property
    def _producers(self) -> dict[str, list[Task]]:
        """By output, the tasks that declare it, last first."""
        producers = defaultdict(list)
        for task in (self.spec.tasks[index] for index in reversed(self.spec.order)):
            for output in task.outputs:
                producers[python_name(output)].append(task)
        return producers

    def find(self, task: Task, name: str, *, own_inputs: bool = True) -> Origin:
        wanted = python_name(name)
        if own_inputs and task.config.inputs and (own := matching_key(task.config.inputs, wanted)):
            return Origin("binding", own)
        if task.config.matrix and (key := matching_key(task.config.matrix, wanted)):
            return Origin("special", "item", path=(key,))
        if name in SPECIAL and (name != "item" or task.config.has_items):
            return Origin("special", name)
        if output := self._output(task, wanted):
            return output
        upstream = [each for each in self.tasks_named(wanted) if self.is_upstream(each, task)]
        if len(upstream) > 1:
            direct = [each for each in upstream if self.spec.ancestry.is_direct(each.index, task.index)]
            upstream = direct or upstream
            upstream = [each for each in upstream if each.track is task.track] or upstream
        if len(upstream) > 1:
            raise Unresolved(
                f"`{name}` could be {listing(each.id for each in upstream[:5])}. "
                f"Say which, with `inputs: {{{name}: {{from: {upstream[0].id}}}}}`."
            )
        return Origin("value", task=upstream[0].index) if upstream else Origin("outside", name)

    def upstream_output(self, task: Task, name: str) -> Origin | None:
        """The name as an output of any upstream task. A later task's output replaces an earlier one's."""
        latest: list[Task] = []
        for each in self._producers.get(python_name(name), ()):
            if self.is_upstream(each, task) and not any(self.is_upstream(each, later) for later in latest):
                latest.append(each)
        return self._output_of(latest[::-1], python_name(name))

    def offering(self, task: Task, name: str) -> tuple[Task, ...]:
        """The tasks that have this id or output, and that could run before the task. Its own track's ids come first."""

        def could_precede(others: Iterable[Task]) -> list[Task]:
            return [each for each in others if each is not task and not self.is_upstream(task, each)]

        named = could_precede(self.tasks_named(name))
        named = [each for each in named if each.track is task.track] or named
        return tuple(dict.fromkeys([*named, *reversed(could_precede(self._producers.get(python_name(name), ())))]))

    def own_result(self, task: Task, name: str) -> Origin | None:
        """The name as one of the task's own outputs, or as its id."""
        wanted = python_name(name)
        if output := matching_key(task.outputs, wanted):
            return Origin("output", output, task.index)
        return Origin("value", task=task.index) if wanted == python_name(task.config.id) else None

    def of_binding(self, task: Task, name: str, binding: InputBinding) -> Origin | None:
        """The origin of a task input that has no `value`. None means that its default applies."""
        source = binding.source
        if source is None or "." not in source:
            return self.find(task, source or name, own_inputs=False)
        producer, path = self._split(task, source)
        if producer is None and path[0] != "outputs":
            origin = self.find(task, path[0], own_inputs=False)
            return origin._replace(path=(*origin.path, *path[1:]))
        if producer and not path:
            return Origin("value", task=producer.index)
        if producer and path[0] in _STREAMS:
            return Origin("stream", _STREAMS[path[0]], producer.index, path[1:])
        field, *rest = _without_prefix(path)
        if producer and field in producer.outputs:
            return Origin("output", field, producer.index, tuple(rest))
        if not producer and (output := self._output(task, python_name(field))):
            return output._replace(path=tuple(rest))
        if producer and field == path[0] and _may_have_field(producer, field):
            return Origin("value", task=producer.index, path=path)
        if binding.is_optional:
            return None
        who = f"`{producer.config.id}` does not declare" if producer else "no direct dependency declares"
        hint = did_you_mean(field, [*producer.outputs, *_STREAMS] if producer else self._direct_outputs(task))
        raise Unresolved(f"{who} an output `{field}`.{hint or ' Add it under `outputs` there.'}")

    def tasks_named(self, name: str) -> list[Task]:
        if not self._by_name:
            for task in self.spec.tasks:
                self._by_name[python_name(task.config.id)].append(task)
        return self._by_name.get(python_name(name), [])

    def is_upstream(self, upstream_task: Task, task: Task) -> bool:
        return self.spec.ancestry.is_upstream(upstream_task.index, task.index)

    def suggestions_for(self, task: Task) -> Iterator[str]:
        """Names to suggest in place of a misspelt one."""
        yield from task.config.inputs or ()
        yield from self._direct_outputs(task)
        yield from (python_name(self.spec.tasks[index].config.id) for index in task.dependencies)
        yield from self.spec.config.inputs or ()
        yield from SPECIAL

    def infer_prompt_outputs(self, task: Task, problems: Problems) -> None:
        """For each input of this command that nothing else provides, add an output to the prompt before it."""
        for name, binding in (task.config.inputs or {}).items():
            if binding.has("value") or binding.has("default"):
                continue
            try:
                prompts, output = self._prompts_providing(task, name, binding)
            except Unresolved:
                continue  # `of_binding` reports it.
            where = (*task.where, "inputs", name)
            if len(prompts) > 1:
                ids = [prompt.config.id for prompt in prompts]
                problems.add(where, f"{listing(ids)} could give `{name}`. Say which, with `from: {ids[0]}.{output}`.")
            for prompt in prompts[:1]:
                wanted = Binding.model_construct(
                    type=binding.type,
                    enum=binding.enum,
                    json_schema=binding.json_schema,
                    description=binding.description,
                )
                if binding.source and not binding.source.endswith(f".{output}"):  # The type is that of one field.
                    wanted = Binding.model_construct()
                elif prompt.config.has_items:  # The command gets a list, with one element per item.
                    wanted = Binding.model_construct(json_schema=(binding.json_schema or {}).get("items"))
                earlier = prompt.outputs.get(output)
                if earlier is None or earlier.type is None:
                    prompt.outputs = {**prompt.outputs, output: wanted}
                elif wanted.type and (earlier.type, set(earlier.enum or ())) != (wanted.type, set(wanted.enum or ())):
                    message = (
                        f"another task wants `{output}` from `{prompt.config.id}` as a different type. Make them agree."
                    )
                    problems.add(where, message)
        self._direct_outputs_cache.clear()

    def check_inferred_inputs(self, prompt: Task, problems: Problems) -> None:
        """A prompt sees the outputs of the commands before it, so outputs that share a name must be renamed."""
        own = prompt.config.inputs or {}
        for name, producers in self._direct_outputs(prompt).items():
            commands = [each.config.id for each in producers if each.kind == "command"]
            unnamed = [ref for ref in commands if not any(f"{ref}." in (each.source or "") for each in own.values())]
            if len(unnamed) > 1 and name not in own:
                example = f"`inputs: {{{unnamed[0]}_{name}: {{from: {unnamed[0]}.{name}}}}}`"
                problems.add(
                    prompt.where, f"`{name}` is an output of {listing(unnamed, 'and')}. Rename one, as in {example}."
                )

    def _prompts_providing(self, task: Task, name: str, binding: InputBinding) -> tuple[list[Task], str]:
        tasks = self.spec.tasks
        candidates = [tasks[index] for index in task.dependencies]
        if binding.source:
            if "." not in binding.source:
                return [], name
            producer, path = self._split(task, binding.source)
            if producer is None and path[0] != "outputs":
                return [], name
            name = _without_prefix(path)[0] if path else ""
            if producer:
                is_direct = producer in candidates or not self.is_upstream(producer, task)  # Its edge is yet to come.
                candidates = [producer] if name and name not in _STREAMS and is_direct else []
        else:
            kind = self.find(task, name, own_inputs=False).kind
            if kind not in ("outside", "output") or name in (self.spec.config.inputs or ()):
                return [], name
        if any(name in (each.config.outputs or ()) for each in candidates):
            return [], name
        return [each for each in candidates if each.kind == "prompt"], name

    def _split(self, task: Task, source: str) -> tuple[Task | None, tuple[str, ...]]:
        """The task that a dotted `from` starts with, if there is one, and the rest of the path."""
        references, path = self.spec.references, tuple(source.split("."))
        if not all(path):
            raise Unresolved(f"`{source}` is not a dotted path. Write it like `task.output` or `item.text`.")
        if path[0] == "outputs":
            return None, path
        interpretations = [
            (references.find(path[0], task.track.id), path[1:]),
            (references.find(".".join(path[:2])), path[2:]),
        ]
        if len(path) > 2:
            interpretations.reverse()
        found = [(self.spec.tasks[references.index[full_id]], rest) for full_id, rest in interpretations if full_id]
        for producer, rest in found:
            if self.is_upstream(producer, task):
                return producer, rest
        if self.find(task, path[0], own_inputs=False).kind != "outside":
            return None, path
        for producer, rest in found if self.infers else ():
            if producer is not task and not self.is_upstream(task, producer):
                self.needs.append(Need(task, source, (producer,)))
                return producer, rest
        if found:
            raise Unresolved(not_upstream(self.spec, found[0][0], task))
        if self.tasks_named(path[0]) or path[-1] in _STREAMS or "outputs" in path:
            raise Unresolved(references.explain_missing(source.rpartition(".")[0].removesuffix(".outputs")))
        return None, path

    def _output(self, task: Task, name: str) -> Origin | None:
        return self._output_of(self._direct_outputs(task).get(name, []), name)

    def _output_of(self, producers: list[Task], name: str) -> Origin | None:
        if not producers:
            return None
        if len(producers) > 1:
            ids = [self.spec.ref_of(producer) for producer in producers[:5]]
            raise Unresolved(
                f"`{name}` is ambiguous: it is an output of {listing(ids, 'and')}. "
                f"Say which, with `inputs: {{{name}: {{from: {ids[0]}.{name}}}}}`."
            )
        return Origin("output", matching_key(producers[0].outputs, name) or name, producers[0].index)

    def _direct_outputs(self, task: Task) -> dict[str, list[Task]]:
        if task.index not in self._direct_outputs_cache:
            by_name: dict[str, list[Task]] = {}
            for index in task.dependencies:
                for output in self.spec.tasks[index].outputs:
                    by_name.setdefault(python_name(output), []).append(self.spec.tasks[index])
            self._direct_outputs_cache = {task.index: by_name}
        return self._direct_outputs_cache[task.index]


def _without_prefix(path: tuple[str, ...]) -> tuple[str, ...]:
    """`outputs.NAME` is the long way to write `NAME`."""
    return path[1:] if path[0] == "outputs" and len(path) > 1 else path


def _may_have_field(producer: Task, field: str) -> bool:
    """Text has no fields, and a name close to a declared output is treated as a typo."""
    if producer.config.has_items:
        return field.lstrip("-").isdecimal()
    return producer.kind in ("python", "uses") and not nearest(field, producer.outputs, cutoff=0.8)


def matching_key(declared: Iterable[str], wanted: str) -> str | None:
    return next((key for key in declared if python_name(key) == wanted), None)


def not_upstream(spec: Spec, wanted: Task, task: Task) -> str:
    ref = spec.ref_of(wanted)
    if wanted is task or spec.ancestry.is_upstream(task.index, wanted.index):
        return f"task `{ref}` has no value yet when `{task.config.id}` runs. In a loop, `previous` has the last lap's."
    return f"task `{ref}` is not upstream of `{task.config.id}`: add it to `depends_on`."


def check_bindings(names: Names, problems: Problems) -> None:
    """Infer prompts' outputs, then check all that can be known of `inputs` and `outputs` without a notebook."""
    spec = names.spec
    with_inputs = [task for task in spec.tasks if task.config.inputs]
    for task in with_inputs:
        if task.kind == "command":
            names.infer_prompt_outputs(task, problems)
    for task in with_inputs:
        for name, binding in (task.config.inputs or {}).items():
            try:
                if not binding.has("value"):
                    names.of_binding(task, name, binding)
            except Unresolved as error:
                problems.add((*task.where, "inputs", name), str(error))
    for task in spec.tasks:
        if task.kind == "prompt" and len(task.dependencies) > 1:
            names.check_inferred_inputs(task, problems)
        for name, output in task.outputs.items():
            if task.kind == "ask" and task.config.has_items and f"{output.source}.".startswith("item."):
                continue
            if output.source and output.source not in _STREAMS and not output.source.startswith("json."):
                message = (
                    f"an output comes from `json.KEY`, `stdout`, `stderr` or `normalizedOutput`, not `{output.source}`."
                )
                problems.add((*task.where, "outputs", name, "from"), message)
    for name, binding in (spec.config.inputs or {}).items():
        if binding.source:
            problems.add(("inputs", name, "from"), "a pipeline's input comes from its caller. Remove `from`.")


def stream_field(source: str | None) -> str | None:
    """The result field that a `from` such as `stdout` or `exitCode` refers to."""
    return _STREAMS.get(source or "")
