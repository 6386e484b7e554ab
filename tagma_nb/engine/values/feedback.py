"""What a later lap or attempt is told about the one before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..model.events import Conversation
from ..model.results import NOT_HELD
from ..model.state import TaskState
from ..model.status import RECOVERABLE, Status
from .rendering import NotText, as_text, describe

_FEEDBACK_BYTES = 8000


def failure_report(task: TaskState) -> str:
    """Why the task failed, followed by the end of its output."""
    tails = [task.tail(name, _FEEDBACK_BYTES).rstrip() for name in ("stdout", "stderr")]
    inner = [part for part in (task.parts or {}).values() if part.status in RECOVERABLE][:2]
    return "\n".join(filter(None, [task.explanation, *tails, *map(failure_report, inner)]))


class LapFeedback:
    """The values of the tasks that sent a loop back, read before the next lap clears their results."""

    def __init__(self, senders: Sequence[TaskState]) -> None:
        self._reports = [
            (each.label, None if each.result and each.result.held is NOT_HELD else each.value, each.reason)
            if each.status is Status.SUCCESS
            else (each.label, failure_report(each), None)
            for each in senders
        ]

    @property
    def previous(self) -> object:
        return self._reports[0][1]

    def blocks(self) -> Iterator[tuple[str, str]]:
        for sender, value, comment in self._reports:
            try:
                text = as_text(value)
            except NotText:
                text = describe(value)
            if text := "\n\n".join(filter(None, [text, comment])):
                yield f"Feedback from {sender}", text


@dataclass
class Feedback:
    """All that the tasks of one pipeline are told about earlier tries."""

    failure: str | None = None
    """What went wrong when the `uses` task around this pipeline was last tried."""
    conversations: Mapping[str, Conversation] = field(default_factory=dict)
    """The sessions that its prompts continue, by step."""
    laps: dict[int | None, LapFeedback] = field(default_factory=dict)
    """By the head of each loop that has gone back."""
