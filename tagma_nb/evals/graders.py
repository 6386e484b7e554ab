"""The graders: functions of the user's, and the built-in ones."""

import contextlib
import inspect
import json
import numbers
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

from ..engine.model.state import TaskState
from ..engine.values.fields import follow_path
from ..engine.values.json_text import last_json
from ..engine.values.rendering import NotText, as_plain, as_text, describe, preview
from ..plugins.judge import INSTRUCTIONS, read_verdict
from ..process import in_thread
from ..spec.bindings import Binding
from ..store.masking import Masker
from .cases import Case, EvalError

_EXPECTED: Any = object()
_MAX_JUDGED_CHARS = 200_000


class Subject(NamedTuple):
    """What a grader looks at."""

    value: Any
    case: Case
    task: TaskState
    ask: Callable[[Mapping[str, Any], str], Awaitable[str]]
    """Puts a prompt to a model with these settings, and counts its cost."""
    turns: Sequence[TaskState] = ()
    """In a conversation, the turns after the task's own."""


Grade = tuple[float, str]
"""A score from 0 to 1, and why it is not higher."""


@dataclass(frozen=True)
class Grader:
    name: str
    check: Callable[[Subject], Awaitable[Grade]]
    weight: float = 1
    must_pass: bool = False
    """If true, the weight is ignored, and a trial that fails this grader fails."""
    settings: Mapping[str, Any] | None = None
    """The settings of the model that it asks, if any."""
    needs_expected: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.weight, int | float) and 0 < self.weight < float("inf")):
            raise EvalError(f"the weight of `{self.name}` must be a number above 0.")


class GraderOptions(TypedDict, total=False):
    weight: float
    must_pass: bool


def grader(function: Callable[[Any, Case], Any], **options: Unpack[GraderOptions]) -> Grader:
    """A function `(value, case)`, plain or async, that returns a boolean or a score from 0 to 1."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise EvalError(f"the grader `{name}` must be a function of two parameters, `(value, case)`.") from None

    async def check(subject: Subject) -> Grade:
        score = await in_thread(function, subject.value, subject.case)
        score = await score if inspect.isawaitable(score) else score
        score = score.item() if getattr(score, "shape", None) == () else score
        if not (isinstance(score, numbers.Real) and 0 <= float(score) <= 1):
            raise ValueError(f"it must give True, False or a score from 0 to 1, not {describe(score)}")
        return float(score), ""

    return Grader(name, check, **options)


def equals(expected: Any = _EXPECTED, **options: Unpack[GraderOptions]) -> Grader:
    """The value is this, or the case's `expected`. JSON is compared by its meaning, and `4` is `"4"`."""

    async def check(subject: Subject) -> Grade:
        return _compared(subject.value, _wanted(expected, subject), subject.task.mask)

    return Grader("equals", check, needs_expected=expected is _EXPECTED, **options)


def contains(text: Any = _EXPECTED, *, ignore_case: bool = False, **options: Unpack[GraderOptions]) -> Grader:
    """The value's text holds this, or the case's `expected`; or all of a list."""

    async def check(subject: Subject) -> Grade:
        fold, wanted = str.casefold if ignore_case else str, _wanted(text, subject)
        whole = fold(as_text(subject.value))
        absent = [
            each for each in map(as_text, wanted if isinstance(wanted, list) else [wanted]) if fold(each) not in whole
        ]
        return (0, f"it does not contain {absent[0]!r}") if absent else (1, "")

    return Grader("contains", check, needs_expected=text is _EXPECTED, **options)


def field(name: str, expected: Any = _EXPECTED, **options: Unpack[GraderOptions]) -> Grader:
    """A part of the value, such as `answer` or `items.0.price`, equals this, or that part of the case's `expected`."""

    async def check(subject: Subject) -> Grade:
        wanted = _wanted(expected, subject)
        wanted = _part(wanted, name) if expected is _EXPECTED and isinstance(wanted, Mapping) else wanted
        try:
            return _compared(_part(_as_data(subject.value), name), wanted, subject.task.mask)
        except LookupError:
            return 0, f"it has no `{name}`"

    return Grader(f"field {name}", check, needs_expected=expected is _EXPECTED, **options)


def json_schema(schema: Mapping[str, Any], **options: Unpack[GraderOptions]) -> Grader:
    """The value, or the last JSON object in its text, fits the schema."""
    try:
        binding = Binding.model_validate({"schema": schema})
    except ValueError:
        raise EvalError("the grader `json_schema` was given a schema that is not valid JSON Schema.") from None

    async def check(subject: Subject) -> Grade:
        try:
            binding.coerce(_as_data(subject.value))
        except ValueError as error:
            return 0, f"it {error}"
        return 1, ""

    return Grader("json_schema", check, **options)


def tool_calls(
    required: str | Iterable[str] = (), forbidden: str | Iterable[str] = (), **options: Unpack[GraderOptions]
) -> Grader:
    """The task's agent called all of these tools, and none of those."""
    needed, banned = ({names} if isinstance(names, str) else set(names) for names in (required, forbidden))

    async def check(subject: Subject) -> Grade:
        called = {tool for turn in (subject.task, *subject.turns) for part in turn.walk() for tool in part.tool_calls}
        problems = [f"it did not call `{each}`" for each in sorted(needed - called)]
        problems += [f"it called `{each}`" for each in sorted(banned & called)]
        return (0, "; ".join(problems)) if problems else (1, "")

    return Grader("tool_calls", check, **options)


def rubric(text: str, *, driver: Any = None, model: str | None = None, **options: Unpack[GraderOptions]) -> Grader:
    """A model judges the value by this text, and sees the case too. By default it is the graded task's model."""
    settings = {key: value for key, value in (("driver", driver), ("model", model)) if value}

    async def check(subject: Subject) -> Grade:
        case = subject.case
        work = case.get("transcript") or as_text(subject.value)
        if len(work) > _MAX_JUDGED_CHARS:
            raise ValueError(f"the value is longer than {_MAX_JUDGED_CHARS:,} characters, and none is judged in part")
        facts = [
            f"{label}: {as_text(fact)}"
            for label, fact in (("Input", case.input or None), ("Expected", case.expected))
            if fact is not None
        ]
        answer = await subject.ask(
            settings, subject.task.mask(INSTRUCTIONS.format(rubric="\n".join([text, *facts]), work=work))
        )
        passed, feedback = read_verdict(answer)
        if feedback.startswith("the judge said neither"):
            raise ValueError(feedback)
        return (1, "") if passed else (0, feedback)

    return Grader("rubric", check, settings=settings, **options)


BUILT_IN: dict[str, Callable[..., Grader]] = {
    each.__name__: each for each in (equals, contains, field, json_schema, tool_calls, rubric)
}


def _wanted(given: Any, subject: Subject) -> Any:
    return subject.case.expected if given is _EXPECTED else given


def _compared(value: Any, wanted: Any, mask: Masker) -> Grade:
    if _is_equal(value, wanted):
        return 1, ""
    actual, other = (mask(preview(each)).strip()[:200] for each in (value, wanted))
    return 0, f"it gave {actual!r}, not {other!r}"


def _is_equal(value: Any, wanted: Any) -> bool:
    """A file of cases holds only text, so text may represent a number, a boolean or a mapping."""
    if isinstance(data := _parsed(wanted) if isinstance(wanted, str) else wanted, Mapping | list):
        with contextlib.suppress(NotText):
            return _is_same_json(as_plain(_as_data(value)), as_plain(data))
    if not any(getattr(each, "shape", ()) for each in (value, wanted)) and value == wanted:
        return True
    try:
        actual, other = (as_text(each).strip() for each in (value, wanted))
    except NotText:
        return False
    if isinstance(value, str) and isinstance(wanted, str):
        return actual == other
    return (
        actual.lower() == other.lower()
        if {actual, other} & {"true", "false"}
        else bool(_parsed(actual) == _parsed(other))
    )


def _is_same_json(value: Any, wanted: Any) -> bool:
    """Unlike Python, JSON does not take `true` for 1."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value.keys() == wanted.keys() and all(_is_same_json(value[key], wanted[key]) for key in value)
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(_is_same_json, value, wanted))
    return isinstance(value, bool) == isinstance(wanted, bool) and bool(value == wanted)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _as_data(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    whole = _parsed(value)
    found = whole if isinstance(whole, list | dict) else last_json(value)
    return found if isinstance(found, list | dict) else value


def _part(data: Any, path: str) -> Any:
    return follow_path(data, path.split("."), "expected")
