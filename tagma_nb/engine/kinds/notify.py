"""A `notify` task, and the message of a gate that opens."""

from collections.abc import Callable, Iterable

from msgspec import structs

from ...plugins import TaskError, TriggerBlockedError, TriggerTimeoutError
from ...plugins.messaging import send
from ...store.plain import plain_digest
from ..journal.entries import Send
from ..values.rendering import why_not_unicode
from ..values.scope import filled_text
from .context import TaskContext


class Notifier:
    """Sends each of a run's messages at most once, also across a resume: each send is journalled before it is made."""

    def __init__(self, earlier: Iterable[Send], record: Callable[[Send], None], *, is_muted: bool) -> None:
        self._sends = {each.key: each for each in earlier}
        self._record = record
        self._is_muted = is_muted

    async def run_task(self, context: TaskContext) -> None:
        connection, result = context.task.config.to, context.result
        assert connection
        result.held = result.detail = text = filled_text(context.task, context.scope.text)
        if not text.strip():
            raise TaskError("the message is empty")
        if why := why_not_unicode(text):
            raise TaskError(f"the message cannot be sent: {why}")
        try:
            note = await context.on_the_clock(self.send_once(context, connection, text, "message"))
        except TriggerTimeoutError as timeout:
            raise TriggerBlockedError(f"{timeout}, and the message may have arrived") from None
        if note:
            result.add_note(note)

    async def send_once(
        self, context: TaskContext, connection: str, text: str, purpose: str, footer: str = ""
    ) -> str | None:
        """Returns why the message was not sent, if it did not need to be. Raises TaskError.

        Another `footer` does not make it another message.
        """
        if self._is_muted:
            return "not sent, since this is an eval"
        spec, text = context.scope.pipeline.spec, context.mask(text)
        sending = Send(context.task_id, f"{purpose} {context.host.identity()}", plain_digest([connection, text]))
        earlier = self._sends.get(sending.key)
        if earlier and earlier.outcome == "unknown":
            raise TriggerBlockedError(
                "it may have been sent already, so it is not sent again. To send it anyway, rerun this task"
            )
        if earlier and earlier.outcome == "delivered" and earlier.content == sending.content:
            return "not sent again: it was delivered before"
        self._note(sending)
        address = context.resources.environment[(spec.config.connections or {})[connection]]
        failure = await context.in_thread(send, address, context.mask(spec.name), text + footer)
        if failure and not failure.is_certain:
            raise TriggerBlockedError(
                f"sending to `{connection}` failed, but the message may have arrived: {failure.why}"
            )
        self._note(structs.replace(sending, outcome="failed" if failure else "delivered"))
        if failure:
            raise TaskError(f"sending to `{connection}` failed: {failure.why}")
        return None

    def _note(self, sending: Send) -> None:
        self._sends[sending.key] = sending
        self._record(sending)
