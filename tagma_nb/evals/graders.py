"""The graders: functions of the user's, and the built-in ones."""

import inspect
import json
import numbers
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

from ..api.run import Run
from ..engine.model.state import TaskState
from ..engine.values.fields import follow_path
from ..engine.values.outputs import last_json_object
from ..engine.values.rendering import NotText, as_text, describe, preview
from ..plugins.judge import INSTRUCTIONS, read_verdict
from ..process import in_thread
from ..spec.bindings import Binding
from ..store.masking import Masker
from .cases import Case, EvalError

_EXPECTED: Any = object()
_LONGEST_JUDGED = 200_000


class Subject(NamedTuple):
    """What a grader looks at."""

    value: Any
    case: Case
    task: TaskState
    ask: Callable[[Mapping[str, Any], str], Awaitable[Run]]
    """Puts a prompt to a model with these settings, and counts its cost."""


Mark = tuple[float, str]
"""A score from 0 to 1, and why it is not higher."""


@dataclass(frozen=True)
class Grader:
    name: str
    check: Callable[[Subject], Awaitable[Mark]]
    weight: float = 1
    must_pass: bool = False
    """It has no weight, but a result that it fails does not pass."""
    settings: Mapping[str, Any] | None = None
    """Those of the model that it asks."""

    def __post_init__(self) -> None:
        if not (isinstance(self.weight, int | float) and 0 < self.weight < float("inf")):
            raise EvalError(f"the weight of `{self.name}` must be a number above 0.")


class Standing(TypedDict, total=False):
    weight: float
    must_pass: bool


def grader(function: Callable[[Any, Case], Any], **standing: Unpack[Standing]) -> Grader:
    """A function `(value, case)`, plain or async, that gives a flag or a score from 0 to 1."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise EvalError(f"the grader `{name}` must be a function of two parameters, `(value, case)`.") from None

    async def check(subject: Subject) -> Mark:
        score = await in_thread(function, subject.value, subject.case)
        score = await score if inspect.isawaitable(score) else score
        score = score.item() if getattr(score, "shape", None) == () else score
        if not (isinstance(score, numbers.Real) and 0 <= float(score) <= 1):
            raise ValueError(f"it must give True, False or a score from 0 to 1, not {describe(score)}")
        return float(score), ""

    return Grader(name, check, **standing)


def equals(expected: Any = _EXPECTED, **standing: Unpack[Standing]) -> Grader:
    """The value is this, or the case's `expected`. Text is compared without the space around it, and `4` is `"4"`."""

    async def check(subject: Subject) -> Mark:
        return _compared(subject.value, _wanted(expected, subject), subject.task.mask)

    return Grader("equals", check, **standing)


def contains(text: Any = _EXPECTED, *, ignore_case: bool = False, **standing: Unpack[Standing]) -> Grader:
    """The value's text holds this, or the case's `expected`; or all of a list."""

    async def check(subject: Subject) -> Mark:
        fold, wanted = str.casefold if ignore_case else str, _wanted(text, subject)
        whole = fold(as_text(subject.value))
        absent = [
            each for each in map(as_text, wanted if isinstance(wanted, list) else [wanted]) if fold(each) not in whole
        ]
        return (0, f"it does not contain {absent[0]!r}") if absent else (1, "")

    return Grader("contains", check, **standing)


def field(name: str, expected: Any = _EXPECTED, **standing: Unpack[Standing]) -> Grader:
    """A part of the value, such as `answer` or `items.0.price`, equals this, or that part of the case's `expected`."""

    async def check(subject: Subject) -> Mark:
        wanted = _wanted(expected, subject)
        wanted = _part(wanted, name) if expected is _EXPECTED and isinstance(wanted, Mapping) else wanted
        try:
            return _compared(_part(_as_data(subject.value), name), wanted, subject.task.mask)
        except LookupError:
            return 0, f"it has no `{name}`"

    return Grader(f"field {name}", check, **standing)


def json_schema(schema: Mapping[str, Any], **standing: Unpack[Standing]) -> Grader:
    """The value, or the last JSON object in its text, fits the schema."""
    try:
        binding = Binding.model_validate({"schema": schema})
    except ValueError:
        raise EvalError("the grader `json_schema` was given a schema that is not valid JSON Schema.") from None

    async def check(subject: Subject) -> Mark:
        try:
            binding.coerce(_as_data(subject.value))
        except ValueError as error:
            return 0, f"it {error}"
        return 1, ""

    return Grader("json_schema", check, **standing)


def tool_calls(
    required: str | Iterable[str] = (), forbidden: str | Iterable[str] = (), **standing: Unpack[Standing]
) -> Grader:
    """The task's agent called all of these tools, and none of those."""
    needed, banned = ({names} if isinstance(names, str) else set(names) for names in (required, forbidden))

    async def check(subject: Subject) -> Mark:
        called = {tool for part in subject.task.walk() for tool in part.tool_calls}
        faults = [f"it did not call `{each}`" for each in sorted(needed - called)]
        faults += [f"it called `{each}`" for each in sorted(banned & called)]
        return (0, "; ".join(faults)) if faults else (1, "")

    return Grader("tool_calls", check, **standing)


def rubric(text: str, *, driver: Any = None, model: str | None = None, **standing: Unpack[Standing]) -> Grader:
    """A model says that the value meets this. It sees the case too. By default it is the graded task's own."""
    settings = {key: value for key, value in (("driver", driver), ("model", model)) if value}

    async def check(subject: Subject) -> Mark:
        work, case = as_text(subject.value), subject.case
        if len(work) > _LONGEST_JUDGED:
            raise ValueError(f"the value is longer than {_LONGEST_JUDGED:,} characters, and none is judged in part")
        facts = [
            f"{label}: {as_text(fact)}"
            for label, fact in (("Input", case.input or None), ("Expected", case.expected))
            if fact is not None
        ]
        run = await subject.ask(
            settings, subject.task.mask(INSTRUCTIONS.format(rubric="\n".join([text, *facts]), work=work))
        )
        if not run.success:
            raise ValueError(f"the judge failed: {run['judge'].reason}")
        passed, feedback = read_verdict(run["judge"].value)
        if feedback.startswith("the judge said neither"):
            raise ValueError(feedback)
        return (1, "") if passed else (0, feedback)

    return Grader("rubric", check, settings=settings, **standing)


BUILT_IN: dict[str, Callable[..., Grader]] = {
    each.__name__: each for each in (equals, contains, field, json_schema, tool_calls, rubric)
}


def _wanted(given: Any, subject: Subject) -> Any:
    if given is _EXPECTED and subject.case.expected is None:
        raise ValueError("the case has no `expected`")
    return subject.case.expected if given is _EXPECTED else given


def _compared(value: Any, wanted: Any, mask: Masker) -> Mark:
    if _is_equal(value, wanted):
        return 1, ""
    gave, other = (mask(preview(each)).strip()[:200] for each in (value, wanted))
    return 0, f"it gave {gave!r}, not {other!r}"


def _is_equal(value: Any, wanted: Any) -> bool:
    """A file of cases holds only text, so text may stand for a number, a flag or a mapping."""
    if isinstance(value, str) and isinstance(wanted, Mapping):
        return bool(_as_data(value) == wanted)
    if not any(getattr(each, "shape", ()) for each in (value, wanted)) and value == wanted:
        return True
    try:
        gave, other = (as_text(each).strip() for each in (value, wanted))
    except NotText:
        return False
    if isinstance(value, str) and isinstance(wanted, str):
        return gave == other
    return gave.lower() == other.lower() if {gave, other} & {"true", "false"} else bool(_parsed(gave) == _parsed(other))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _as_data(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    whole = _parsed(value)
    found = whole if isinstance(whole, list | dict) else last_json_object(value)
    return found if isinstance(found, list | dict) else value


def _part(data: Any, path: str) -> Any:
    return follow_path(data, path.split("."), "expected")
