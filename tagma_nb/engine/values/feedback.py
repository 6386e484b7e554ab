"""What a later lap or attempt is told about the one before it."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..model.events import Conversation
from ..model.results import Result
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
    """The values of the tasks that sent a loop back, taken before the next lap clears their results."""

    def __init__(self, senders: Sequence[TaskState]) -> None:
        self._reports = [
            (each.label, copy.copy(each.result), each.reason)
            if each.result and each.status is Status.SUCCESS
            else (each.label, _as_result(_why_sent_back(each)), None)
            for each in senders
        ]
        self._unshown = {each.label for each in senders if each.is_transport_error}
        self.results = [result for _, result, _ in self._reports]
        self.comments = [comment for _, _, comment in self._reports]

    @property
    def previous(self) -> object:
        return self.results[0].value

    def blocks(self) -> Iterator[tuple[str, str]]:
        for sender, result, comment in (each for each in self._reports if each[0] not in self._unshown):
            value = result.value
            try:
                text = as_text(value)
            except NotText:
                text = describe(value)
            if text := "\n\n".join(filter(None, [text, comment])):
                yield f"Feedback from {sender}", text


def _why_sent_back(task: TaskState) -> str:
    rejection = task.result.rejection if task.result else None
    return failure_report(task) if rejection is None else rejection


def _as_result(text: str) -> Result:
    result = Result()
    result.held = text
    return result


@dataclass
class Feedback:
    """All that the tasks of one pipeline are told about earlier tries."""

    failure: str | None = None
    """What went wrong when the `uses` task around this pipeline was last tried."""
    conversations: Mapping[str, Conversation] = field(default_factory=dict)
    """The sessions that its prompts continue, by step."""
    laps: dict[int | None, LapFeedback] = field(default_factory=dict)
    """By the head of each loop that has gone back."""
