"""One attempt's use of the cache."""

import functools

from msgspec import structs

from ..journal.records import record_of
from ..model.status import Status
from ..model.step_id import StepId
from ..reuse.caching import CacheLookup, TaskCache, saved_values
from ..reuse.candidates import RERUN_ASKED
from ..reuse.hashing import hash_text
from .attempt import Attempt
from .earlier_results import adopt
from .step_reuse import StepReuse


class CacheUse:
    def __init__(self, reuse: StepReuse, attempt: Attempt, cache: TaskCache, prompt: str | None) -> None:
        self._reuse, self._attempt, self._cache, self._prompt = reuse, attempt, cache, prompt
        self._parts = reuse.fingerprint.parts | ({} if prompt is None else {"its prompt": hash_text(prompt)})
        self._key = reuse.fingerprint.key + self._parts.get("its prompt", "")
        doubts = [*reuse.reads.doubts, *(["its item"] if reuse.item and not reuse.item.ref.is_comparable else ())]
        self._doubt = f"there is no telling whether this has changed: {doubts[0]}" if doubts else reuse.why_uncached

    async def restore(self) -> bool:
        """Fill in the attempt's result from the cache, or note why it must run."""
        attempt, forced = self._attempt, self._attempt.pipeline.services.resume_plan.forced
        if self._doubt:
            attempt.result.note = f"ran, and is not cached: {self._doubt}"
            return False
        if attempt.task.kind == "ask" and attempt.pipeline.services.gates.has_answer(attempt.state.id):
            return False
        is_forced = forced and StepId(attempt.state.id).is_within(forced)
        hit, why = CacheLookup(why_missed=RERUN_ASKED) if is_forced else await self._reuse.offload(self._look_up)
        if hit:
            adopt(attempt, *hit)
        elif why:
            attempt.result.note = attempt.result.note or f"ran: {why}"
        return attempt.result.is_reused

    async def store(self) -> None:
        attempt, reuse = self._attempt, self._reuse
        if self._doubt:
            return
        result, resources = attempt.result, attempt.pipeline.services.baseline.resources
        altered = (
            f"it alters {resources.describe(each)}" for each in reuse.fingerprint.written if each.startswith("var:")
        )
        unstored = (each.ref.why_not_stored for each in saved_values(result))
        why = reuse.why_uncached or next(filter(None, [*altered, *unstored]), None)
        if not why:
            update = structs.replace(attempt.update(is_final=True), status=Status.SUCCESS)
            reuse.shared.pending.append((self._key, record_of(result, update, attempt.state.mask, keep=True)))
            if attempt.item is None:
                await reuse.offload(functools.partial(reuse.shared.check, is_last=True))
        if why := why or reuse.shared.why_uncached:
            result.add_note(f"it is not cached: {why}")

    def _look_up(self) -> CacheLookup:
        attempt, reuse = self._attempt, self._reuse
        changed = reuse.shared.changed_since_cached(attempt.lap, self._parts)
        found = self._cache.look_up(self._key, reuse.accesses.seen)
        if found.hit or found.why_missed:
            return found
        older = attempt.pipeline.services.format_1_cache
        if older and older.restore(
            attempt.context, attempt.pipeline.plan, attempt.lap, self._prompt, reuse.reads, reuse.accesses.seen
        ):
            attempt.result.is_reused = True
            return CacheLookup()
        is_new_item = changed == "" and attempt.item is not None
        return CacheLookup(why_missed=changed or ("its item is new" if is_new_item else "nothing was cached for it"))
