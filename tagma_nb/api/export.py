"""A run as plain data."""

import contextlib
from typing import TYPE_CHECKING, Any

import msgspec

from ..engine.model.results import IN_STDOUT, NOT_HELD, NoValue
from ..engine.model.state import SHOWN_BYTES, RunState, TaskState
from ..engine.model.status import RunStatus, Status
from ..engine.model.step_id import StepId
from ..engine.values.item_table import columns_of, item_rows
from ..engine.values.previews import preview_of_saved
from ..engine.values.rendering import NotText, as_plain, describe, is_table
from ..plugins import Elsewhere
from ..plugins.extras import missing_extra
from ..spec.problems import TagmaError
from ..spec.resolved import Spec
from ..store.folders import log_path
from ..store.objects import ObjectGone
from ..store.streams import OutputGone
from ..store.values import SavedValue

if TYPE_CHECKING:
    from pandas import DataFrame

_FIELDS = ("status", "reason", "lap", "attempt", "exit_code", "stdout", "stderr", "stdout_path", "stderr_path")
_MORE_FIELDS = ("normalized_output", "session_id", "started_at", "finished_at", "duration", "reused", "note")
_COLUMNS = ("status", "started_at", "finished_at", "duration", "lap", "attempt", "reused", "exit_code", "reason")


def run_as_dict(spec: Spec, state: RunState) -> dict[str, Any]:
    described = {
        "id": state.run_id,
        "name": state.mask(spec.name),
        "status": state.status,
        "success": state.status is RunStatus.SUCCESS,
        "abort_reason": state.abort_reason,
        "reason": state.first_cause(),
        "summary": dict(state.summary),
        "usage": msgspec.structs.asdict(state.usage),
        "started_at": state.started_at,
        "finished_at": state.finished_at,
        "log_path": str(log_path(state.log_root or spec.workdir, state.run_id)),
        "rerun_of": state.rerun_of,
        "notes": state.notes,
        "pending": list(state.gates.values()),
    }
    plain: dict[str, Any] = msgspec.to_builtins(described, enc_hook=str)
    return plain | {"tasks": {task_id: _task(task) for task_id, task in state.tasks.items()}}


def as_frame(rows: list[dict[str, Any]], **options: Any) -> "DataFrame":
    if lacking := missing_extra("lab", "pandas"):
        raise TagmaError(lacking)
    import pandas

    frame: DataFrame = pandas.DataFrame(rows, **options)
    return frame


def items_as_frame(task: TaskState) -> "DataFrame":
    if task.item_count is None:
        raise TagmaError(f"`{task.label}` has no items. `run.to_frame()` has a row for each task.")

    def load(saved: SavedValue) -> Any:
        with contextlib.suppress(ObjectGone):
            value = saved.load()
            return value.fetch() if isinstance(value, Elsewhere) else value
        return f"<{preview_of_saved(saved, task.mask).description}>"

    items = task.items
    rows = item_rows(items, load)
    return as_frame(rows, index=[StepId(each.id).item for each in items], columns=columns_of(rows))


def run_as_frame(state: RunState) -> "DataFrame":
    def row(task: TaskState) -> dict[str, Any]:
        own = {name: getattr(task, name) for name in _COLUMNS}
        own |= {"status": task.status.value, **msgspec.structs.asdict(task.usage)}
        return {"task": StepId(task.id).short, **own, "value": task.mask.data(_value(task))}

    return as_frame([row(each) for task in state.tasks.values() for each in task.walk()]).set_index("task")


def _task(task: TaskState) -> dict[str, Any]:
    described: dict[str, Any] = msgspec.to_builtins({name: getattr(task, name) for name in _FIELDS + _MORE_FIELDS})
    described["usage"] = msgspec.structs.asdict(task.usage)
    described["value"] = task.mask.data(_value(task))
    described["outputs"] = {name: task.mask.data(as_json(value)) for name, value in task.outputs.items()}
    if task.parts:
        described["parts"] = {part_id: _task(part) for part_id, part in list(task.parts.items())}
    return described


def _value(task: TaskState) -> Any:
    """None if it has no value, or an output so long that it is only at `stdout_path`."""
    result = task.result
    if result and result.held is IN_STDOUT and result.stdout and result.stdout.size > SHOWN_BYTES:
        return None
    if (
        result
        and result.saved
        and result.held is NOT_HELD
        and task.status is Status.SUCCESS
        and not result.saved.ref.is_plain
    ):
        return f"<{preview_of_saved(result.saved, task.mask).description}>"
    if result and task.is_remote:
        return f"<{describe(result.held)}>"
    try:
        return as_json(task.value)
    except (NoValue, OutputGone):
        return None


def as_json(value: Any) -> Any:
    """Data as it is; a table or any other object as a short description in angle brackets."""
    if type(value) in (list, tuple):
        return [as_json(part) for part in value]
    if type(value) is dict:
        return {str(key): as_json(part) for key, part in value.items()}
    try:
        if is_table(value) or getattr(value, "size", 0) > 10_000:
            raise NotText
        return msgspec.json.decode(msgspec.json.encode(as_plain(value), enc_hook=float))  # NaN becomes null.
    except (TypeError, ValueError, RecursionError):
        return f"<{describe(value)}>"
