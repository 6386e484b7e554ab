"""What is handed to whoever tries next: a later lap, or a later attempt."""

from collections.abc import Iterator, Sequence

from .rendering import NotText, as_text, describe
from .results import NOT_HELD
from .state import TaskState
from .status import RECOVERABLE, Status

_FEEDBACK_BYTES = 8000


def account_of_failure(task: TaskState) -> str:
    """What went wrong, and the last that was said."""
    said = [task.tail(name, _FEEDBACK_BYTES).rstrip() for name in ("stdout", "stderr")]
    inner = [part for part in (task.parts or {}).values() if part.status in RECOVERABLE][:2]
    return "\n".join(filter(None, [task.account, *said, *map(account_of_failure, inner)]))


class SentBack:
    """What the tasks that sent a run back had to say. It is taken before their results are let go."""

    def __init__(self, senders: Sequence[TaskState]) -> None:
        self._said = [
            (each.short_id, None if each.result and each.result.held is NOT_HELD else each.value, each.reason)
            if each.status is Status.SUCCESS
            else (each.short_id, account_of_failure(each), None)
            for each in senders
        ]

    @property
    def previous(self) -> object:
        return self._said[0][1]

    def feedback(self) -> Iterator[tuple[str, str]]:
        for sender, value, comment in self._said:
            try:
                text = as_text(value)
            except NotText:
                text = describe(value)
            if text := "\n\n".join(filter(None, [text, comment])):
                yield f"Feedback from {sender}", text
