"""A result as a record of the journal or the cache, and back."""

import os
from collections.abc import Mapping
from pathlib import Path

from ...plugins import Elsewhere
from ...store.cache_format_1 import CachedInFormat1
from ...store.index import object_path
from ...store.masking import MASK, Masker
from ...store.objects import hash_bytes
from ...store.streams import MAX_INLINE_BYTES, Stream
from ...store.values import LoadedOnUse, Loader, SavedOutput, SavedParts, SavedValue, ValueRef
from ..model.events import TaskUpdate
from ..model.joining import join_items, join_tasks
from ..model.results import IN_STDOUT, NOT_HELD, Result
from ..model.state import TaskState
from ..model.status import Status
from ..model.step_id import StepId
from .entries import ResultRecord, encode

_STREAMS = ("stdout", "stderr")
_NOT_IN_FORMAT_1 = "an earlier release stored only plain data without secrets"


def record_of(result: Result, update: TaskUpdate, mask: Masker, *, keep: bool) -> ResultRecord:
    record = ResultRecord(update, back_edge=result.back_edge, calls=result.model_calls, fingerprint=result.fingerprint)
    record.lap_granted, record.is_provisional = result.lap_granted, result.is_provisional
    record.rejection = result.rejection and mask(result.rejection)
    if result.steering_seen:
        record.steering_seen = dict(result.steering_seen)
    if result.stdout or result.stderr:
        streams = [each for each in (result.stdout, result.stderr) if each]
        record.output_sizes = result.stdout.size if result.stdout else 0, result.stderr.size if result.stderr else 0
        record.output_has_secret = not keep or any(
            each.size <= MAX_INLINE_BYTES and mask.finds(each.text()) for each in streams
        )
        record.output_is_unchecked = not result.saved_streams and any(each.size > MAX_INLINE_BYTES for each in streams)
    if result.saved_streams:
        record.streams = {
            name: each.ref for name, each in result.saved_streams.items() if each.ref.objects or each.ref.why_not_stored
        }
    if result.saved_displays:
        record.displays = result.saved_displays.ref
    if result.status in (Status.SUCCESS, Status.RUNNING):
        if isinstance(result.saved, SavedOutput):
            record.value_is_output = True
        elif result.saved and not isinstance(result.saved, SavedParts):
            record.value = result.saved.ref
        if result.saved_outputs:
            record.outputs = {name: each.ref for name, each in result.saved_outputs.items()}
    return record


class Restorer:
    """Makes results that load their values on first use."""

    def __init__(self, loader: Loader, in_memory: Mapping[str, SavedValue] | None = None) -> None:
        """A resume passes, by hash, the values that were not stored and are still `in_memory`.

        Only a resume knows the secrets to mask, so only it reads an output that was not stored from its log file.
        """
        self.loader, self._in_memory = loader, in_memory

    def result(self, record: ResultRecord) -> Result:
        update, result = record.update, Result()
        result.status, result.reason, result.exit_code = update.status, update.reason, update.exit_code
        result.started_at, result.finished_at = update.started_at, update.finished_at
        result.conversation, result.tool_calls = update.conversation, update.tool_calls
        result.normalized_output, result.detail, result.inputs = update.normalized_output, update.detail, update.inputs
        result.fingerprint, result.is_reused, result.rejection = record.fingerprint, True, record.rejection
        result.thinking, result.calls = update.thinking or "", update.calls
        result.parameters = record.parameters
        if any(record.output_sizes):
            self._restore_streams(record, result)
        if record.displays:
            result.saved_displays = self.saved(record.displays)
        if update.status is Status.SUCCESS:
            self._restore_value(record, result)
        return result

    def saved(self, ref: ValueRef) -> SavedValue:
        lent = self._in_memory.get(ref.hash) if ref.why_not_stored and self._in_memory else None
        return lent or SavedValue(ref, self.loader)

    def join(self, record: ResultRecord, result: Result, state: TaskState) -> None:
        """Give a `for_each` or a `uses` its value, once `state` has the results of its parts."""
        if record.update.status is not Status.SUCCESS or record.frozen_value is not None or record.value:
            return
        if record.items is not None:
            items = [item.result or Result() for item in state.items]
            join_items(result, items, record.outputs or (items[0].saved_outputs if items else ()), self.loader)
        elif record.inner_tasks is not None or state.parts:
            parts = state.parts or {}
            steps = record.inner_tasks or {StepId(step).local.short: step for step in parts}
            join_tasks(
                result,
                {name: parts[step].result if step in parts else None for name, step in steps.items()},
                self.loader,
            )

    def _restore_value(self, record: ResultRecord, result: Result) -> None:
        if record.value_is_output:
            empty = SavedOutput(ValueRef(hash_bytes(b"")), self.loader, Stream("", 0, ""))
            result.saved = result.saved_streams.get("stdout", empty)
            result.held = IN_STDOUT
        else:
            result.held = NOT_HELD
            result.saved = self.saved(record.value) if record.value else self._from_format_1(record)
            if isinstance(result.saved.original, Elsewhere):
                result.held = result.saved.original
        if record.outputs or record.frozen_outputs:
            refs = record.outputs or {name: _frozen(data) for name, data in record.frozen_outputs.items()}
            result.saved_outputs = {name: self.saved(ref) for name, ref in refs.items()}
            result.outputs = LoadedOnUse(result.saved_outputs)

    def _from_format_1(self, record: ResultRecord) -> SavedValue:
        if record.frozen_value is not None:
            return self.saved(_frozen(record.frozen_value))
        ref = ValueRef(hash_bytes(encode(record.update.finished_at)), is_plain=False, why_not_stored=_NOT_IN_FORMAT_1)
        return (
            CachedInFormat1(ref, self.loader, record.cache_key, record.cached_at)
            if record.cache_key
            else self.saved(ref)
        )

    def _restore_streams(self, record: ResultRecord, result: Result) -> None:
        workdir, streams = self.loader.objects.workdir, {}
        for name, size in zip(_STREAMS, record.output_sizes, strict=True):
            if not size:
                continue
            ref, text = record.streams.get(name), getattr(record.update, name)
            path = _in_workdir(getattr(record.update, f"{name}_path") or "", workdir)
            has_secret = record.output_has_secret and (not text or MASK in text)
            if ref and ref.objects:
                stream = Stream(str(object_path(workdir, ref.objects[0])), size)
                streams[name] = SavedOutput(ref, self.loader, stream)
            elif ref is None and size <= MAX_INLINE_BYTES and not has_secret:
                streams[name] = SavedOutput(ValueRef(hash_bytes(text.encode())), self.loader, Stream(path, size, text))
            else:
                may_hold_secret = has_secret or ref is not None or record.output_is_unchecked or MASK in text
                streams[name] = self._in_log(ref, Stream(path, size), text, has_secret=may_hold_secret)
            if not streams[name].why_gone():
                setattr(result, name, streams[name].stream)
        result.saved_streams = streams

    def _in_log(self, ref: ValueRef | None, stream: Stream, tail: str, *, has_secret: bool) -> SavedOutput:
        ref = ref or ValueRef(
            hash_bytes(tail.encode()), why_not_stored="it is long, or holds a secret", is_comparable=False
        )
        lent = self._in_memory and self._in_memory.get(ref.hash)
        if isinstance(lent, SavedOutput):
            return lent
        is_allowed = self._in_memory is not None or not has_secret
        return SavedOutput(ref, self.loader, stream if is_allowed else Stream("", stream.size), is_in_log=True)


def _frozen(data: bytes) -> ValueRef:
    return ValueRef(hash_bytes(data), data, size=len(data))


def _in_workdir(path: str, workdir: Path) -> str:
    """A log file's path, after its workdir has been renamed or copied."""
    _, found, inside = path.rpartition(f"{os.sep}.tagma{os.sep}")
    return f"{workdir}{found}{inside}" if found else path
