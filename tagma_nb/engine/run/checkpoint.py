"""One pipeline's use of the journal while it runs: restoring prior results, and recording new ones."""

from msgspec.structs import replace

from ..journal.entries import Pass, ResultRecord
from ..journal.records import record_of
from ..model.events import TaskRetry, TaskUpdate
from ..model.status import Status
from ..reuse.prior import PriorResult, PriorResults
from ..schedule.instructions import Outcome
from .attempt import Attempt
from .replay import replay, replay_failures
from .services import Services


class Checkpoint:
    def __init__(self, services: Services, memo: PriorResults) -> None:
        self.memo = memo
        """What is recorded of the work that is still to come."""
        self._services = services
        self._parts: dict[Pass, PriorResults] = {}
        self._recorded: dict[Pass, PriorResult] = {}
        """The standing results that were reached."""
        self._noted: set[Pass] = set()

    def restore(self, attempt: Attempt) -> Outcome | None:
        """The attempt's recorded outcome, if it need not run. If it must, it goes on from its recorded attempts."""
        key = _key(attempt)
        prior = self.memo.get(key)
        if prior is None:
            return None
        if prior.is_valid and not prior.record.was_passed_over and _is_same_item(attempt, prior):
            self._recorded[key] = self.memo.pop(key)
            return replay(attempt, prior)
        if attempt.item is None and attempt.task.config.has_items:
            self.memo |= prior.parts
        elif not attempt.does_work:
            return None
        del self.memo[key]
        if not _is_same_item(attempt, prior):
            return None
        self._parts[key] = prior.parts
        if prior.attempts and not prior.is_valid:
            replay_failures(self._services, attempt.state, prior.attempts)
            attempt.number = prior.record.update.attempt + 1
        return None

    def parts_of(self, key: Pass) -> PriorResults:
        """Only the first attempt of a `uses` has any: a retry starts the inner pipeline afresh."""
        return self._parts.pop(key, {})

    def publish(self, attempt: Attempt, update: TaskUpdate) -> None:
        if self._noted and _key(attempt) in self._noted and not attempt.result.lap_granted:
            self._services.bus.emit(update)  # The result that was recorded before the refusal is kept.
        elif self._recorded and (prior := self._recorded.get(_key(attempt))):
            self._services.bus.emit(update)
            went = update.goes_back_to, attempt.result.lap_granted or prior.record.lap_granted
            if update.status is prior.result.status and went != (
                prior.record.update.goes_back_to,
                prior.record.lap_granted,
            ):
                self._note(
                    replace(
                        prior.record, update=replace(prior.record.update, goes_back_to=went[0]), lap_granted=went[1]
                    )
                )
        else:
            self._services.bus.emit(update, self._record_of(attempt, update))

    def publish_skip(self, attempt: Attempt, *, is_decided: bool) -> None:
        is_news = is_decided and self.memo.pop(_key(attempt), None) is None
        update = attempt.update()
        self._services.bus.emit(
            update, ResultRecord(update, attempt.passes, is_attempt=False, was_passed_over=True) if is_news else None
        )

    def note(self, attempt: Attempt) -> None:
        """Record a result that is not, or not yet, the task's last word."""
        self._noted.add(_key(attempt))
        self._note(self._record_of(attempt, attempt.update()))

    def note_retry(self, attempt: Attempt, retry: TaskRetry) -> None:
        if record := self._record_of(attempt, retry.failed):
            record.was_retried = True
        self._note(record)
        self._services.bus.emit(retry)

    def _note(self, record: ResultRecord | None) -> None:
        if record:
            record.is_event = False
            self._services.bus.recorder.pending.append(record)

    def _record_of(self, attempt: Attempt, update: TaskUpdate) -> ResultRecord | None:
        """What an abort did to a task says nothing about the task."""
        why = attempt.pipeline.why_cancelled
        was_stopped = why is not None and (attempt.result.status is Status.CANCELLED or attempt.result.reason == why)
        if was_stopped or attempt.result.status is Status.WAITING or not self._services.bus.recorder.is_on:
            return None
        return None if self._recorded and _key(attempt) in self._recorded else _to_record(attempt, update)


def _key(attempt: Attempt) -> Pass:
    return Pass(attempt.state.id, attempt.passes)


def _is_same_item(attempt: Attempt, prior: PriorResult) -> bool:
    """A list such as a folder's files may be another by now."""
    if attempt.item is None:
        return True
    recorded = {each.record.elements for each in prior.walk() if each.attempts}
    if all(elements.startswith("#") for elements in recorded):
        return all(elements.startswith(attempt.items_hash) for elements in recorded)
    from ..reuse.format_1.journal import elements_of

    return all(
        elements.startswith((attempt.items_hash, elements_of(attempt.items_outside_in))) for elements in recorded
    )


def _to_record(attempt: Attempt, update: TaskUpdate) -> ResultRecord:
    record = record_of(attempt.result, update, attempt.state.mask, keep=attempt.keeps)
    record.passes, record.is_attempt, record.elements = attempt.passes, attempt.does_work, attempt.items_hash
    if attempt.result.parameters and attempt.keeps and not attempt.reads_unkept:
        record.parameters = attempt.result.parameters
    record.items, record.inner_tasks = attempt.state.item_count, attempt.inner_tasks
    return record
