"""A `notify` task, and the message of a gate that opens. Each send is in the journal before it is made."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from ...plugins import TaskError, TriggerBlockedError, TriggerTimeoutError
from ...plugins.messaging import send
from ..digests import digest
from ..glances import glance
from ..job import Job
from ..recording.entries import Send


async def run_notify(job: Job) -> None:
    assert job.task.config.to
    job.result.held = job.result.detail = text = job.resolved_text()
    if not text.strip():
        raise TaskError("the message is empty")
    try:
        note = await job.on_the_clock(send_once(job, job.task.config.to, text, "message"))
    except TriggerTimeoutError as late:
        raise TriggerBlockedError(f"{late}, and the message may have arrived") from None
    if note:
        job.result.add_note(note)


async def send_once(job: Job, connection: str, text: str, purpose: str) -> str | None:
    """Gives why it was not sent, if there was no call for it. Raises TaskError."""
    runner, spec = job.runner, job.execution.spec
    if runner.options.is_trial:
        return "not sent, since this is an eval"
    text = runner.mask(text)
    sending = Send(job.task_id, f"{purpose} {_place(job)}", digest([connection, text], ""))
    earlier = runner.sends.get(sending.place)
    if earlier and earlier.outcome == "unknown":
        raise TriggerBlockedError(
            "it may have been sent already, so it is not sent again. To send it anyway, rerun this task"
        )
    if earlier and earlier.outcome == "delivered" and earlier.content == sending.content:
        return "not sent again: it was delivered before"
    _record(job, sending)
    address = runner.environment[(spec.config.connections or {})[connection]]
    fault = await job.off_loop(send, address, runner.mask(spec.name), text)
    if fault and not fault.is_certain:
        raise TriggerBlockedError(f"sending to `{connection}` failed, but the message may have arrived: {fault.why}")
    _record(job, Send(sending.step, sending.place, sending.content, "failed" if fault else "delivered"))
    if fault:
        raise TaskError(f"sending to `{connection}` failed: {fault.why}")
    return None


def _record(job: Job, sending: Send) -> None:
    job.runner.sends[sending.place] = sending
    job.runner.recorder.pending.append(sending)
    job.commit()


def _place(job: Job) -> str:
    """An item is known by its element, since a resume may find it at another index."""
    execution = job.execution
    place = f"{execution.states[job.task.index].id} {job.passes} {job.elements_mark}"
    if job.item is None:
        return place
    elements = execution.elements[job.task.index]
    if execution.repeats[0] is not elements:
        counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
        execution.repeats = elements, [next(counters[glance(each)]) for each in elements]
    return f"{place} {execution.repeats[1][job.item]}"
