"""Where a name comes from. Placeholders, function parameters and expressions all find theirs here."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from .bindings import Binding, InputBinding
from .problems import Problems, did_you_mean, listing
from .resolved import Spec, Task

SPECIAL = ("item", "lap", "attempt", "previous", "tasks")
_STREAMS = {"stdout": "stdout", "stderr": "stderr", "normalizedOutput": "normalized_output", "exitCode": "exit_code"}
_STREAMS |= {field: field for field in _STREAMS.values()}


class Origin(NamedTuple):
    """`binding` is one of the task's own inputs, `outside` a pipeline input or a notebook variable."""

    kind: Literal["binding", "special", "output", "value", "stream", "outside", "memory"]
    name: str = ""
    task: int = -1


class Unresolved(Exception):
    """A name or a `from` cannot be followed; the text says why."""


def python_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name.replace("-", "_"))


class Names:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._by_name: dict[str, list[Task]] = defaultdict(list)
        self._offers: dict[int, dict[str, list[Task]]] = {}

    def find(self, task: Task, name: str, *, own_inputs: bool = True) -> Origin:
        wanted = python_name(name)
        if own_inputs and task.config.inputs and (own := matching_key(task.config.inputs, wanted)):
            return Origin("binding", own)
        if name in SPECIAL and (name != "item" or task.config.for_each is not None):
            return Origin("special", name)
        if output := self._output(task, wanted):
            return output
        upstream = [each for each in self.tasks_called(wanted) if self.is_upstream(each, task)]
        if len(upstream) > 1:
            direct = [each for each in upstream if self._spec.ancestry.is_direct(each.index, task.index)]
            upstream = direct or upstream
            upstream = [each for each in upstream if each.track is task.track] or upstream
        if len(upstream) > 1:
            raise Unresolved(
                f"`{name}` could be {listing(each.id for each in upstream[:5])}. "
                f"Say which, with `inputs: {{{name}: {{from: {upstream[0].id}}}}}`."
            )
        return Origin("value", task=upstream[0].index) if upstream else Origin("outside", name)

    def own_result(self, task: Task, name: str) -> Origin | None:
        """The name as one of the task's own outputs, or as its id."""
        wanted = python_name(name)
        if output := matching_key(task.outputs, wanted):
            return Origin("output", output, task.index)
        return Origin("value", task=task.index) if wanted == python_name(task.config.id) else None

    def of_binding(self, task: Task, name: str, binding: InputBinding) -> Origin | None:
        """Where one of the task's own inputs looks, if it has no `value`. None leaves it to its default."""
        source = binding.source
        if source is None or "." not in source:
            return self.find(task, source or name, own_inputs=False)
        producer, field = self._split(task, source)
        if producer and not field:
            return Origin("value", task=producer.index)
        if producer and field in _STREAMS and not source.endswith(f".outputs.{field}"):
            return Origin("stream", _STREAMS[field], producer.index)
        if producer and field in producer.outputs:
            return Origin("output", field, producer.index)
        if not producer and (output := self._output(task, python_name(field))):
            return output
        if binding.has("default") or ("required" in binding.model_fields_set and not binding.required):
            return None
        who = f"`{producer.config.id}` does not declare" if producer else "no direct dependency declares"
        hint = did_you_mean(field, [*producer.outputs, *_STREAMS] if producer else self._offered(task))
        raise Unresolved(f"{who} an output `{field}`.{hint or ' Add it under `outputs` there.'}")

    def tasks_called(self, name: str) -> list[Task]:
        if not self._by_name:
            for task in self._spec.tasks:
                self._by_name[python_name(task.config.id)].append(task)
        return self._by_name.get(python_name(name), [])

    def is_upstream(self, above: Task, below: Task) -> bool:
        return self._spec.ancestry.is_upstream(above.index, below.index)

    def known_to(self, task: Task) -> Iterator[str]:
        """Names to suggest in place of a misspelt one."""
        yield from task.config.inputs or ()
        yield from self._offered(task)
        yield from (python_name(self._spec.tasks[index].config.id) for index in task.dependencies)
        yield from self._spec.config.inputs or ()
        yield from SPECIAL

    def infer_prompt_outputs(self, task: Task, problems: Problems) -> None:
        """Have the prompts before this command give the inputs that it declares and nothing else offers."""
        for name, binding in (task.config.inputs or {}).items():
            if binding.has("value") or binding.has("default"):
                continue
            try:
                prompts, output = self._prompts_asked(task, name, binding)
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
                if prompt.config.for_each is not None:  # The command gets a list, and each item gives one member of it.
                    wanted = Binding.model_construct(json_schema=(binding.json_schema or {}).get("items"))
                earlier = prompt.outputs.get(output)
                if earlier is None or earlier.type is None:
                    prompt.outputs = {**prompt.outputs, output: wanted}
                elif wanted.type and (earlier.type, set(earlier.enum or ())) != (wanted.type, set(wanted.enum or ())):
                    message = (
                        f"another task wants `{output}` from `{prompt.config.id}` as a different type. Make them agree."
                    )
                    problems.add(where, message)
        self._offers.clear()

    def check_inferred_inputs(self, prompt: Task, problems: Problems) -> None:
        """A prompt is shown the outputs of the commands before it, so two of one name need names of their own."""
        own = prompt.config.inputs or {}
        for name, producers in self._offered(prompt).items():
            commands = [each.config.id for each in producers if each.kind == "command"]
            unnamed = [ref for ref in commands if not any(f"{ref}." in (each.source or "") for each in own.values())]
            if len(unnamed) > 1 and name not in own:
                advice = f"`inputs: {{{unnamed[0]}_{name}: {{from: {unnamed[0]}.{name}}}}}`"
                problems.add(
                    prompt.where, f"`{name}` is an output of {listing(unnamed, 'and')}. Rename one, as in {advice}."
                )

    def _prompts_asked(self, task: Task, name: str, binding: InputBinding) -> tuple[list[Task], str]:
        tasks = self._spec.tasks
        candidates = [tasks[index] for index in task.dependencies]
        if binding.source:
            if "." not in binding.source:
                return [], name
            producer, name = self._split(task, binding.source)
            if producer:
                candidates = [producer] if name and name not in _STREAMS and producer in candidates else []
        else:
            kind = self.find(task, name, own_inputs=False).kind
            if kind not in ("outside", "output") or name in (self._spec.config.inputs or ()):
                return [], name
        if any(name in (each.config.outputs or ()) for each in candidates):
            return [], name
        return [each for each in candidates if each.kind == "prompt"], name

    def _split(self, task: Task, source: str) -> tuple[Task | None, str]:
        """The task that a dotted `from` names, if it names one, and the part of it that is wanted."""
        references, tasks = self._spec.references, self._spec.tasks
        ref, _, field = source.rpartition(".")
        if ref == "outputs":
            return None, field
        ref = ref.removesuffix(".outputs")
        readings = [(references.find(ref, task.track.id), field), (references.find(source), "")]
        found = [(tasks[references.index[full_id]], part) for full_id, part in readings if full_id]
        for producer, part in found:
            if self.is_upstream(producer, task):
                return producer, part
        if found:
            raise Unresolved(not_upstream(self._spec, found[0][0], task))
        raise Unresolved(references.why_not(ref))

    def _output(self, task: Task, name: str) -> Origin | None:
        producers = self._offered(task).get(name)
        if not producers:
            return None
        if len(producers) > 1:
            ids = [self._spec.short_id(producer) for producer in producers[:5]]
            raise Unresolved(
                f"`{name}` is ambiguous: it is an output of {listing(ids, 'and')}. "
                f"Say which, with `inputs: {{{name}: {{from: {ids[0]}.{name}}}}}`."
            )
        return Origin("output", matching_key(producers[0].outputs, name) or name, producers[0].index)

    def _offered(self, task: Task) -> dict[str, list[Task]]:
        if task.index not in self._offers:
            offers: dict[str, list[Task]] = {}
            for index in task.dependencies:
                for output in self._spec.tasks[index].outputs:
                    offers.setdefault(python_name(output), []).append(self._spec.tasks[index])
            self._offers = {task.index: offers}
        return self._offers[task.index]


def matching_key(declared: Iterable[str], wanted: str) -> str | None:
    return next((key for key in declared if python_name(key) == wanted), None)


def not_upstream(spec: Spec, wanted: Task, task: Task) -> str:
    ref = spec.short_id(wanted)
    if wanted is task or spec.ancestry.is_upstream(task.index, wanted.index):
        return f"task `{ref}` has no value yet when `{task.config.id}` runs. In a loop, `previous` has the last lap's."
    return f"task `{ref}` is not upstream of `{task.config.id}`: add it to `depends_on`."


def check_bindings(spec: Spec, problems: Problems) -> None:
    """Infer prompts' outputs, then check all that can be known of `inputs` and `outputs` without a notebook."""
    names = Names(spec)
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
            if output.source and output.source not in _STREAMS and not output.source.startswith("json."):
                message = (
                    f"an output comes from `json.KEY`, `stdout`, `stderr` or `normalizedOutput`, not `{output.source}`."
                )
                problems.add((*task.where, "outputs", name, "from"), message)
    for name, binding in (spec.config.inputs or {}).items():
        if binding.source:
            problems.add(("inputs", name, "from"), "a pipeline's input comes from its caller. Remove `from`.")


def stream_field(source: str | None) -> str | None:
    """The field of a result that a `from` such as `stdout` or `exitCode` stands for."""
    return _STREAMS.get(source or "")
