"""One attempt's fingerprint: reusing a result that has the same, or else recording what the attempt reads and gives."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

from ...plugins import TaskError
from ...process import in_thread
from ...spec.graph import reach
from ...spec.models import CacheConfig
from ...spec.problems import TagmaError
from ...store.folders import StoreError
from ...store.streams import MAX_INLINE_BYTES, Stream
from ..model.results import IN_STDOUT
from ..plan.known_values import DryStep, NotKnownYet
from ..reuse.accesses import Accesses
from ..reuse.command_words import CommandWords
from ..reuse.files import is_folder
from ..reuse.hashing import hash_text
from ..reuse.naming import fixed_strings, listed_paths, name_for_function, name_inner_tasks, scripts_of_checks, words_of
from ..reuse.path_texts import looks_like_path
from ..reuse.reads import Position, TaskReads
from ..reuse.saving import is_quick
from ..reuse.task_reuse import MAX_NAMES_ON_LOOP, TaskReuse
from ..values.scope import Scope
from .attempt import Attempt
from .items import Items

T = TypeVar("T")

_MAX_PREVIEWED_ITEMS = 50
_MAX_SECONDS_ON_LOOP = 0.0005


class StepReuse:
    def __init__(self, attempt: Attempt) -> None:
        pipeline, index = attempt.pipeline, attempt.task.index
        self._attempt, self._services, self._baseline = attempt, pipeline.services, pipeline.services.baseline
        self.shared = pipeline.fan_outs.get(index) or task_reuse(attempt, None)
        self.reads = self.shared.reads
        self.item = None if attempt.item is None else pipeline.items[index].saved[attempt.item]
        self.fingerprint = self.reads.fingerprint(
            None if attempt.item is None else pipeline.items[index].names[attempt.item]
        )
        self.accesses = Accesses(self._baseline.resources, self._baseline.mask)
        self.why_uncached: str | None = None

    async def begin(self) -> None:
        """Note the versions of the files and variables that the task names."""
        attempt, reads, task = self._attempt, self.reads, self._attempt.task
        attempt.result.fingerprint, self.fingerprint.seen = self.fingerprint, self.accesses.seen
        words, names = None, []
        if task.kind == "python":
            names = [*self.shared.first_strings, *(self.item.strings if self.item else ())]
        elif task.kind in ("command", "prompt"):
            words = words_of(attempt.context)
            names = [*words.paths, *words.patterns]
        if (
            reads.variables
            or reads.written
            or task.cache
            or attempt.plan.completions
            or attempt.plan.tools
            or (names and (len(names) >= MAX_NAMES_ON_LOOP or any(map(_may_exist, names))))
        ):
            await self.offload(self._name, words)
        elif words or names:
            self._name(words)
        if self.accesses.has_work_to_finish:
            self._services.unfinished.add(self.accesses)

    async def finish(self) -> None:
        """Note what the task wrote, whether or not it succeeded."""
        task = self._attempt.task
        self._services.unfinished.discard(self.accesses)
        if not self.accesses.is_quick_to_finish or (task.cache and task.cache.produces):
            self.fingerprint.written = await self.offload(self._finish)
        elif self.accesses.seen:
            self._finish()
        if drifting := self.reads.drifting:
            is_item = self._attempt.item is not None
            if is_item or sum(each.seconds_to_hash for each in drifting) < _MAX_SECONDS_ON_LOOP:
                self.accesses.note_drift(drifting, not is_item)
            else:
                await self.offload(self.accesses.note_drift, drifting, True)
        permissions, resources = task.settings.permissions, self._baseline.resources
        if task.kind == "prompt" and permissions and (permissions.write or permissions.execute):
            resources.modified |= resources.seen  # An agent may have edited any of them.

    async def save(self) -> None:
        """Take a snapshot of all that a successful attempt gives, and store it."""
        result = self._attempt.result
        if self.fingerprint.written and self._attempt.task.kind == "python":
            self._baseline.resources.function_products.update(self.fingerprint.written)
        is_small = result.saved or result.held is IN_STDOUT or is_quick(result.held)
        for stream in filter(None, (result.stdout, result.stderr)):
            stream.end()
            is_small = is_small and stream.size <= MAX_INLINE_BYTES
        if is_small and not result.displays and (not result.outputs or all(map(is_quick, result.outputs.values()))):
            self._save()
        else:
            await self.offload(self._save)

    async def subject(self) -> str:
        """What a gate of this task is about: its fingerprint, its items, the files that it names, and all before it."""
        attempt = self._attempt
        spec, _, states, _ = attempt.pipeline.values
        items = attempt.pipeline.items.get(attempt.task.index) if attempt.item is None else None
        with contextlib.suppress(TaskError, TagmaError, NotKnownYet):  # The attempt will fail for it, with the reason.
            await self.offload(self._name_for_gate, items)
        seen = sorted(pair for pair in self.accesses.seen.items() if pair[1] and not pair[0].startswith("cwd:"))
        attempt.files_at_gate = {
            each: version for each, version in seen if each.startswith("path:") and not is_folder(version)
        }
        before = (states[index].result for index in sorted(reach(attempt.task.dependencies, spec.dependencies)))
        made = [
            (each.saved.ref.hash, each.fingerprint and sorted(each.fingerprint.written.items()))
            for each in before
            if each and each.saved
        ]
        return hash_text(self.fingerprint.key, seen, items and items.names, made)

    async def offload(self, function: Callable[..., T], *arguments: Any) -> T:
        """If the store cannot be written, the run fails and this raises CancelledError."""
        try:
            return await in_thread(function, *arguments, linger=self._attempt.is_alone)
        except StoreError as error:
            self._services.bus.fail_unrecorded(error)

    def _name(self, words: CommandWords | None) -> None:
        attempt, accesses, task = self._attempt, self.accesses, self._attempt.task
        accesses.watch(self.reads.variables, self.reads.written)
        if words:
            accesses.name_words(words, task.settings.env or ())
            if attempt.plan.tools:
                name_for_function(accesses, self.reads.reaches, ())
        elif task.kind == "python" and self.item:
            accesses.name_like(shared := self.shared.named(self._name_shared))
            if self.item.strings:
                accesses.name_strings(
                    self.item.strings, counts_absent=lambda text: attempt.keeps and looks_like_path(text), beside=shared
                )
        elif task.kind == "python":
            self._name_shared(accesses)
        for path in scripts_of_checks(attempt.context) if attempt.plan.completions else ():
            accesses.on_read(path)
        if task.cache:
            self._name_sources(task.cache)

    def _name_sources(self, cache: CacheConfig) -> None:
        for name in self._attempt.task.settings.secrets:
            self.accesses.on_variable(name)
        for written, pattern, paths in listed_paths(self._attempt.context, cache.sources):
            self.accesses.name_source(pattern, paths)
            if not paths:
                self.why_uncached = f"there is no telling whether this has changed: `{written}`, which matches no file"

    def _name_for_gate(self, items: Items | None) -> None:
        attempt, context, accesses, task = self._attempt, self._attempt.context, self.accesses, self._attempt.task
        self._name(None)
        name_for_function(accesses, self.reads.reaches if items else (), items.saved if items else ())
        if attempt.plan.child:
            name_inner_tasks(accesses, attempt.plan.child, self._baseline, context.env)
        for item in (items.values if items else [None]) if task.kind in ("command", "prompt") else ():
            step = DryStep(
                attempt.pipeline.plan, task, {"item": item, "lap": attempt.lap, "previous": attempt.special("previous")}
            )
            words = words_of(context, Scope(attempt.pipeline.values, attempt.plan.origins, step) if items else None)
            accesses.name_words(words, task.settings.env or (), reads_only=True)

    def _name_shared(self, accesses: Accesses) -> None:
        name_for_function(accesses, self.reads.reaches, self.reads.values, fixed_strings(self._attempt.task))

    def _finish(self) -> dict[str, str]:
        attempt, cache = self._attempt, self._attempt.task.cache
        for written, _, paths in listed_paths(attempt.context, cache.produces if cache else ()):
            for path in paths:
                self.accesses.on_write(path)
            if not paths:
                self.why_uncached = self.why_uncached or f"it should produce `{written}`, which matches no file"
        return self.accesses.finish(is_thorough=attempt.item is None)

    def _save(self) -> None:
        attempt, saver = self._attempt, self._baseline.saver
        result, keep = attempt.result, attempt.keeps
        if result.stdout or result.stderr:
            streams = {"stdout": result.stdout, "stderr": result.stderr}
            result.saved_streams = {
                name: saver.save_output(each, keep=keep) for name, each in streams.items() if each and each.size
            }
        if result.held is IN_STDOUT:
            result.saved = result.saved_streams.get("stdout") or saver.save_output(Stream("", 0, ""), keep=True)
        elif result.saved is None:
            result.saved = saver.save(result.held, keep=keep, has_preview=(attempt.item or 0) < _MAX_PREVIEWED_ITEMS)
        if result.outputs:
            result.saved_outputs = {
                name: saver.save(each, keep=keep, has_preview=True) for name, each in result.outputs.items()
            }
        if result.displays:
            result.saved_displays = saver.save(result.displays, keep=keep)


def task_reuse(attempt: Attempt, items: int | None) -> TaskReuse:
    pipeline, task = attempt.pipeline, attempt.task
    step, outer = pipeline.states[task.index].id, pipeline.caller.context_hash if pipeline.caller else ""
    position = Position(step, attempt.passes, attempt.lap, pipeline.feedback.laps.get(task.loop), outer)
    reads = TaskReads(pipeline.services.baseline, pipeline.plan, task, attempt.scope, position)
    return TaskReuse(
        pipeline.services.baseline, pipeline.services.cache, task, reads, step, items if task.kind == "python" else None
    )


def _may_exist(name: str) -> bool:
    """If not, naming it reads no file, and needs no thread."""
    return (
        "*" in name
        or "?" in name
        or name.startswith(("~", "."))
        or os.access(name, os.F_OK)
        or ("/" in name and name[0] != "/")
    )
