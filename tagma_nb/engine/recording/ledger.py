"""One pipeline's dealings with the journal while it runs: what it need not run, and what it must record."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..events import TaskRetry, TaskUpdate
from ..glances import glance
from ..instructions import Ending
from ..status import Status
from .entries import Kept, Place
from .recall import Memo, Past
from .recorder import keep
from .replay import recorded_ending, replay, replay_failures

if TYPE_CHECKING:
    from ..job import Job
    from ..runner import Runner

_WORKED_OUT_AGAIN = "ran again: its value is needed, and was not stored"


class Ledger:
    def __init__(self, runner: "Runner", memo: Memo) -> None:
        self.memo = memo
        """What is recorded of the work that is still to come."""
        self._runner = runner
        self._parts: dict[Place, Memo] = {}
        self._recorded: dict[Place, Past] = {}
        """The standing results that were reached. They stay the recorded ones, even if a task ran for its value."""
        self._noted: set[Place] = set()

    def recall(self, job: "Job") -> Ending | None:
        """The job's recorded ending, if it need not run. If it must, it goes on from its recorded attempts."""
        place = _place(job)
        past = self.memo.get(place)
        if past is None:
            return None
        if past.stands and not past.is_lost and not past.kept.was_passed_over and _is_same_item(job, past):
            self._recorded[place] = self.memo.pop(place)
            return replay(job, past)
        job.was_admitted = past.is_lost
        if job.item is None and job.task.config.for_each is not None:
            self.memo |= past.parts
        elif not job.is_attempt:
            return None
        del self.memo[place]
        if not _is_same_item(job, past):
            return None
        self._parts[place] = past.parts
        if past.is_lost:
            self._recorded[place] = past
            replay_failures(self._runner, job.state, past.attempts[:-1])
            job.attempt, job.result.note = past.kept.update.attempt, _WORKED_OUT_AGAIN
        elif past.attempts and not past.stands:
            replay_failures(self._runner, job.state, past.attempts)
            job.attempt = past.kept.update.attempt + 1
        return None

    def parts_of(self, job: "Job") -> Memo:
        """Only the first attempt of a `uses` has any: a retry starts the inner pipeline afresh."""
        return self._parts.pop(_place(job), {})

    def as_recorded(self, job: "Job", ending: Ending) -> Ending:
        """A task that ran only for its value leads where it led before."""
        past = self._recorded.get(_place(job)) if self._recorded and ending.status is Status.SUCCESS else None
        if past is None:
            return ending
        job.result.recorded_at, ending = past.result.finished_at, recorded_ending(job, past)
        job.result.route, job.result.glance = ending.route, glance(job.result.held)
        return ending

    def publish(self, job: "Job", update: TaskUpdate) -> None:
        if self._noted and _place(job) in self._noted and not job.result.lap_granted:
            self._runner.emit(update)  # The result that was recorded before the refusal stands.
        elif self._recorded and (past := self._recorded.get(_place(job))):
            self._runner.emit(update)
            went = update.goes_back_to, job.result.lap_granted or past.kept.lap_granted
            if update.status is past.result.status and went != (past.kept.update.goes_back_to, past.kept.lap_granted):
                self._note(
                    replace(past.kept, update=replace(past.kept.update, goes_back_to=went[0]), lap_granted=went[1])
                )
        else:
            self._runner.emit(update, self._kept(job, update))

    def publish_skip(self, job: "Job", *, is_decided: bool) -> None:
        is_news = is_decided and self.memo.pop(_place(job), None) is None
        update = job.update()
        self._runner.emit(update, Kept(update, job.passes, is_attempt=False, was_passed_over=True) if is_news else None)

    def note(self, job: "Job") -> None:
        """Record a result that is not, or not yet, the task's last word."""
        self._noted.add(_place(job))
        self._note(self._kept(job, job.update()))

    def note_retry(self, job: "Job", retry: TaskRetry) -> None:
        if kept := self._kept(job, retry.failed):
            kept.was_retried = True
        self._note(kept)
        self._runner.emit(retry)

    def _note(self, kept: Kept | None) -> None:
        if kept:
            kept.is_event = False
            self._runner.recorder.pending.append(kept)

    def _kept(self, job: "Job", update: TaskUpdate) -> Kept | None:
        """What an abort did to a task says nothing about the task."""
        why = job.execution.why_cancelled
        was_stopped = why is not None and (job.result.status is Status.CANCELLED or job.result.reason == why)
        if was_stopped or job.result.status is Status.WAITING or not self._runner.recorder.is_on:
            return None
        return None if self._recorded and _place(job) in self._recorded else keep(job, update)


def _place(job: "Job") -> Place:
    return Place(job.task_id, job.passes)


def _is_same_item(job: "Job", past: Past) -> bool:
    """A list such as a folder's files may be another by now."""
    recorded = (each.kept.elements for each in past.walk() if each.attempts)
    return job.item is None or all(elements.startswith(job.elements_mark) for elements in recorded)
