"""Reusing an entry of the cache's format 1."""

from collections.abc import Mapping

import msgspec

from ....spec.problems import TagmaError
from ....store.cache_format_1 import read_entry
from ...model.events import Conversation
from ...model.results import IN_STDOUT
from ...model.step_id import StepId
from ...plan.plan import Plan
from ..naming import READS_FILES
from ..reads import TaskReads
from ..step_context import StepContext
from .cache_keys import cache_hits, files, key_parts
from .digests import Unknowable, digest


class Format1Cache:
    """Its keys left out much that a task may read, so an entry is trusted only where that cannot matter."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        """Equal items, and tasks that differ only in their ids, shared one entry."""

    def restore(
        self, step: StepContext, plan: Plan, lap: int, prompt: str | None, reads: TaskReads, seen: Mapping[str, str]
    ) -> bool:
        assert step.task.cache
        if StepId(step.task_id).local != step.task_id or any(
            READS_FILES.search(name) for reach in reads.reaches for name in reach.names
        ):
            return False
        try:
            parts, produced = key_parts(step, plan, lap, prompt), files(step, step.task.cache.produces)
        except (Unknowable, OSError, TagmaError):
            return False
        key = digest(sorted(parts.items()), "")
        named = (each.removeprefix("path:") for each, version in seen.items() if version and each.startswith("path:"))
        is_covered = all(f"`{name}`" in parts or name in produced for name in named)
        entry = read_entry(step.workdir, key) if is_covered and key not in self._used else None
        if entry is None or entry["produced"] != produced:
            return False
        self._used.add(key)
        result = step.result
        step.write(entry["stdout"])
        step.write(entry["stderr"], "stderr")
        result.held = IN_STDOUT if entry["value_is_output"] else entry["value"]
        result.exit_code, result.normalized_output = entry["exit_code"], entry["normalized_output"]
        result.conversation = msgspec.json.decode(entry["conversation"], type=Conversation | None)
        result.tool_calls, result.displays = entry["tool_calls"], entry["displays"]
        cache_hits[result] = f"{key} {entry['at']}"
        return True
