"""A request to a person, and their decision."""

import getpass
import json
import uuid
from collections.abc import Container, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct, field

from ..spec.bindings import Binding
from ..spec.problems import TagmaError, did_you_mean
from ..spec.resolved import Task

DecisionOutcome = Literal["approved", "rejected", "timeout", "aborted"]

YES = frozenset({"approve", "yes", "y", "ok", "true", "1"})
NO = frozenset({"reject", "no", "n", "deny", "false", "0"})


class AnswerError(TagmaError, ValueError):
    """An answer does not fit its question, which stays open."""


def _now() -> datetime:
    return datetime.now(UTC)


class FormField(Struct, frozen=True, omit_defaults=True):
    name: str
    type: Literal["string", "number", "integer", "boolean", "enum", "json"] | None = None
    enum: tuple[str, ...] | None = None
    schema: dict[str, Any] | None = None
    description: str | None = None
    required: bool = True
    default: Any = None
    secret: bool = False

    def parse(self, typed: str, *, was_prefilled: bool = False) -> Any:
        """The value of what somebody typed. Nothing typed means the default, unless they have deleted that."""
        word = typed.strip().lower()
        if not word and was_prefilled and self.default is not None:
            if self.type not in (None, "string") or self.enum or not isinstance(self.default, str):
                raise AnswerError(f"`{self.name}` needs an answer.")
        elif not word:
            return self.check(None)
        if self.type == "boolean" and word in YES | NO:
            return word in YES
        if self.type == "json" or (self.type is None and self.schema and self.schema.get("type") != "string"):
            try:
                return self.check(json.loads(typed))
            except json.JSONDecodeError as error:
                raise AnswerError(f"`{self.name}` must be JSON: {error.msg}.") from None
        return self.check(typed if self.secret else typed.strip())

    def check(self, value: Any) -> Any:
        if value is None:
            if self.required:
                raise AnswerError(f"`{self.name}` needs an answer.")
            return self.default
        try:
            return Binding.model_construct(type=self.type, enum=self.enum, json_schema=self.schema).coerce(value)
        except ValueError as error:
            raise AnswerError(f"`{self.name}` {'is not valid' if self.secret else error}.") from None


class ApprovalRequest(Struct, frozen=True, kw_only=True):
    task_id: str
    message: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    created_at: datetime = field(default_factory=_now)
    track_id: str | None = None
    timeout_ms: float = 0
    metadata: dict[str, Any] | None = None
    run_id: str | None = None
    kind: Literal["approval", "question", "lap"] = "approval"
    step: str | None = None
    """The step that asks, if it is an item or a nested task: `main.each[2]`, `main.child/main.ship`."""
    detail: str | None = None
    """The command or prompt that is about to run."""
    values: dict[str, str] = {}
    """The values that it is about to use, as text."""
    form: tuple[FormField, ...] = ()
    secret: bool = False
    """Whether the answer in words is a secret."""
    follows: tuple[str, ...] = ()
    """The steps that the task directly depends on."""
    if_rejected: str = ""
    """What a rejection will do, as a sentence."""
    sends_back: bool = False
    """Whether a rejection starts another lap. The outcome `aborted` then ends the task instead."""

    @property
    def asked_by(self) -> str:
        """The id of the step that waits."""
        return self.step or self.task_id

    @property
    def row_of(self) -> str | None:
        """For the question of an item, the step whose table it is a row of."""
        return self.asked_by.rpartition("[")[0] if self.kind == "question" and self.asked_by.endswith("]") else None

    @property
    def has_expired(self) -> bool:
        return 0 < self.timeout_ms <= (_now() - self.created_at).total_seconds() * 1000

    def as_text(self) -> str:
        """The message, and under it the values and the command that the decision is about."""
        facts = [*self.values.items(), *([("about to run", self.detail)] if self.detail else [])]
        return "\n".join([self.message, *(f"  {name}: " + text.replace("\n", "\n    ") for name, text in facts)])

    def check(self, answer: Any) -> Any:
        """Validate and convert an answer. Raises AnswerError."""
        if self.kind != "question":
            return None
        if not self.form:
            if answer is None or not str(answer).strip():
                raise AnswerError("this is a question, so it needs an answer in words.")
            return str(answer)
        names = [each.name for each in self.form]
        if not isinstance(answer, Mapping):
            if len(names) > 1 and answer is not None:
                raise AnswerError(f"answer this form with a mapping that has {', '.join(names)}.")
            answer = {names[0]: answer}
        for name in answer.keys() - set(names):
            raise AnswerError(f"the form has no field `{name}`.{did_you_mean(str(name), names)}")
        return {each.name: each.check(answer.get(each.name)) for each in self.form}


class Decision(Struct, frozen=True):
    approval_id: str
    outcome: DecisionOutcome
    actor: str | None = None
    reason: str | None = None
    value: Any = None
    decided_at: datetime = field(default_factory=_now)


def describe_decision(verb: str, actor: str | None, comment: str | None) -> str:
    """Such as `rejected by ada: too slow`."""
    by = f" by {actor}" if actor else ""
    return f"{verb}{by}: {comment}" if comment else f"{verb}{by}"


def local_user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "someone"


def form_of(task: Task, hidden: Container[str] = ()) -> tuple[FormField, ...]:
    """The form of an `ask` task: a field for each output that has no fixed value."""
    return tuple(
        FormField(
            name,
            each.type,
            each.enum,
            each.json_schema,
            each.description,
            not each.has("default"),
            each.default,
            name in hidden or "" in hidden,
        )
        for name, each in task.outputs.items()
        if task.kind == "ask" and not each.has("value")
    )
