"""The commands that run around a pipeline and its tasks."""

import json
import os
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..plugins import TaskError, TriggerBlockedError
from ..process import StartError, explain_exit
from ..spec.fields import CommandForms
from ..spec.models import Hooks as HooksConfig
from ..store.streams import KEPT, Stream, tail_lines
from .commands import to_argv
from .events import RunEnd, now
from .foreign import within
from .job import Job
from .rendering import as_text
from .status import Status

if TYPE_CHECKING:
    from .execution import Execution

TIME_LIMIT = 30.0
_NO_HOOKS = HooksConfig.model_construct()


class Hooks:
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self._config = execution.spec.config.hooks or _NO_HOOKS
        self._started_at = now()
        self.any_before_task = bool(self._config.task_start)

    async def before_pipeline(self) -> str | None:
        """Why the run may not start, if it may not."""
        return await self._fire("pipeline_start", self._config.pipeline_start, {}, is_gate=True)

    async def before_task(self, job: Job) -> None:
        if self.any_before_task:
            refusal = await self._fire("task_start", self._config.task_start, self._about(job), is_gate=True)
            if refusal:
                raise TriggerBlockedError(refusal)

    def follow(self, status: Status) -> bool:
        """Whether any hook follows a task that ends like this."""
        return status is not Status.SKIPPED and bool(
            self._config.task_success if status is Status.SUCCESS else self._config.task_failure
        )

    async def after_task(self, job: Job) -> None:
        event = "task_success" if job.result.status is Status.SUCCESS else "task_failure"
        await self._fire(event, getattr(self._config, event), self._about(job))

    async def after_pipeline(self, end: RunEnd, cause: str | None, *, was_blocked: bool) -> None:
        event = "pipeline_complete" if end.success else "pipeline_error"
        if not getattr(self._config, event):
            return
        statuses = [state.status for state in self._execution.states]
        counted = ("success", "failed", "skipped", "timeout", "blocked", "cancelled")
        payload: dict[str, Any] = {
            "pipeline": {
                "finished_at": _iso(end.at),
                "duration_ms": round((end.at - self._started_at).total_seconds() * 1000),
            },
            "summary": {"total": len(statuses), **{name: statuses.count(Status(name)) for name in counted}},
        }
        if was_blocked:
            payload |= {"event": "pipeline_blocked", "error": "pipeline_blocked"}
        elif not end.success:
            payload |= {"error": cause, "abort_reason": end.abort_reason}
        await self._fire(event, getattr(self._config, event), payload)

    def _about(self, job: Job) -> dict[str, Any]:
        task, update = job.task, job.update()
        return {
            "track": {"id": task.track.id, "name": task.track.name},
            "task": {
                "id": job.task_id,
                "name": task.name,
                "type": "ai" if task.kind == "prompt" else task.kind,
                "status": update.status,
                "reason": update.reason,
                "exit_code": update.exit_code,
                "duration_ms": None if update.duration_ms is None else round(update.duration_ms),
                "stderr_path": update.stderr_path,
                "session_id": update.session_id,
                "started_at": _iso(update.started_at),
                "finished_at": _iso(update.finished_at),
            },
        }

    async def _fire(
        self, event: str, commands: Sequence[CommandForms], facts: dict[str, Any], *, is_gate: bool = False
    ) -> str | None:
        if not commands or self._execution.runner.heritage.is_complete:
            return None
        runner = self._execution.runner
        pipeline = {"name": self._execution.spec.name, "run_id": runner.id, "started_at": _iso(self._started_at)}
        payload = {"event": event, **facts, "pipeline": pipeline | facts.get("pipeline", {})}
        given = Stream(f"{runner.folder.new_stem(event)}.json")
        given.write(json.dumps(runner.mask.data(payload)))
        given.end()
        try:
            for command in commands:
                if fault := await self._run(event, command, given.path, facts.get("task", {}).get("id")):
                    runner.log("warn", facts.get("task", {}).get("id"), fault)
                    if is_gate:
                        return fault
        finally:
            os.remove(given.path)
        return None

    async def _run(self, event: str, command: CommandForms, stdin: str, task_id: str | None) -> str | None:
        runner, spec = self._execution.runner, self._execution.spec
        outside = self._execution.outside
        own = {
            name: value.fill(lambda name: as_text(outside.get(name))) for name, value in (spec.config.env or {}).items()
        }
        env = {**self._execution.environment, **own}
        output = Stream(f"{runner.folder.new_stem(event)}.out")
        argv, _ = to_argv(command, str, env)
        running = runner.family.run(
            argv, cwd=str(spec.workdir), env=env, stdin=stdin, stdout=output.path, stderr=output.path
        )
        try:
            code = await within(TIME_LIMIT, running, lambda: TaskError(f"it ran past its limit of {TIME_LIMIT:g} s"))
            fault = explain_exit(code) if code else None
        except (StartError, TaskError) as error:
            fault = str(error)
        output.end()
        if said := output.tail(KEPT, runner.mask).rstrip():
            runner.log("info", task_id, f"{event} hook: {said}")
        return fault and f"the `{event}` hook failed: {fault}" + f": {tail_lines(said, 1)}" * bool(said)


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if moment else None
