"""The commands that run around a pipeline and its tasks."""

import contextlib
import json
import os
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ...plugins import TaskError, TriggerBlockedError
from ...process import StartError, explain_exit
from ...spec.fields import CommandForms
from ...spec.models import HooksConfig
from ...spec.problems import TagmaError
from ...store.detection import marked_as_secret
from ...store.streams import MAX_INLINE_BYTES, Stream, tail_lines
from ..kinds.supervision import within
from ..model.events import RunEnd, now
from ..model.status import Status
from ..values.commands import to_argv
from ..values.scope import Scope
from .attempt import Attempt
from .pipeline_run import PipelineRun

TIME_LIMIT = 30.0
_NO_HOOKS = HooksConfig.model_construct()


class Hooks:
    def __init__(self, pipeline: PipelineRun) -> None:
        self._pipeline, self._bus, self._resources = pipeline, pipeline.services.bus, pipeline.services.resources
        self._config = pipeline.spec.config.hooks or _NO_HOOKS
        self._started_at = now()

    async def before_pipeline(self) -> str | None:
        """Returns why the run may not start, if it may not."""
        return await self._fire("pipeline_start", {}, is_gate=True)

    async def before_task(self, attempt: Attempt) -> None:
        if self._config.task_start:
            self._bus.commit()
            if refusal := await self._fire("task_start", _task_payload(attempt), attempt, is_gate=True):
                raise TriggerBlockedError(refusal)

    def any_after(self, status: Status) -> bool:
        """Whether any hook follows a task that ends with this status."""
        return status is not Status.SKIPPED and bool(
            self._config.task_success if status is Status.SUCCESS else self._config.task_failure
        )

    async def after_task(self, attempt: Attempt) -> None:
        self._bus.commit()
        event = "task_success" if attempt.result.status is Status.SUCCESS else "task_failure"
        await self._fire(event, _task_payload(attempt), attempt)

    async def after_pipeline(self, end: RunEnd, cause: str | None, *, was_blocked: bool) -> None:
        event = "pipeline_complete" if end.success else "pipeline_error"
        if not getattr(self._config, event):
            return
        statuses = [state.status for state in self._pipeline.states]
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
        await self._fire(event, payload)

    async def _fire(
        self, event: str, fields: dict[str, Any], attempt: Attempt | None = None, *, is_gate: bool = False
    ) -> str | None:
        """Run the event's commands. If it `is_gate`, the first failure stops them and is returned."""
        commands: Sequence[CommandForms] = getattr(self._config, event)
        services = self._pipeline.services
        if not commands or services.resume_plan.is_complete or services.is_forced:
            return None
        resources = self._resources
        pipeline = {"name": self._pipeline.spec.name, "run_id": resources.run_id, "started_at": _iso(self._started_at)}
        payload = {"event": event, **fields, "pipeline": pipeline | fields.get("pipeline", {})}
        stdin = Stream(f"{resources.folder.new_stem(event)}.json")
        stdin.write(json.dumps(resources.mask.data(payload)))
        stdin.end()
        try:
            for command in commands:
                if failure := await self._run(event, command, stdin.path, attempt):
                    self._bus.log("warn", attempt.state.id if attempt else None, failure)
                    if is_gate:
                        return failure
        finally:
            os.remove(stdin.path)
        return None

    async def _run(self, event: str, command: CommandForms, stdin: str, attempt: Attempt | None) -> str | None:
        resources = self._resources
        output = Stream(f"{resources.folder.new_stem(event)}.out")
        try:
            env = self._environment(attempt)
            argv, _ = to_argv(command, str, env)
            cwd = str(self._pipeline.spec.workdir)
            running = resources.processes.run(
                argv, cwd=cwd, env=env, stdin=stdin, stdout=output.path, stderr=output.path
            )
            code = await within(TIME_LIMIT, running, lambda: TaskError(f"it ran past its limit of {TIME_LIMIT:g} s"))
            failure = explain_exit(code) if code else None
        except (StartError, TaskError) as error:
            failure = str(error)
        output.end()
        if printed := output.tail(MAX_INLINE_BYTES, resources.mask).rstrip():
            self._bus.log("info", attempt.state.id if attempt else None, f"{event} hook: {printed}")
        if failure is None:
            return None
        return ": ".join(filter(None, [f"the `{event}` hook failed", failure, tail_lines(printed, 1)]))

    def _environment(self, attempt: Attempt | None) -> dict[str, str]:
        """The pipeline's `env`. A name that only tasks have is the task's in a task's hook, and else empty."""
        pipeline = self._pipeline
        scope = Scope(pipeline.values, pipeline.plan.hook_origins)

        def text_of(path: str) -> str:
            name = path.partition(".")[0]
            if name in scope.origins:
                return scope.text(path)
            with contextlib.suppress(TaskError, TagmaError):  # The task may have failed for this very value.
                if attempt and name in attempt.scope.origins:
                    return attempt.scope.text(path)
            return ""

        own = {name: template.fill(text_of) for name, template in (pipeline.spec.config.env or {}).items()}
        self._resources.mask.add(marked_as_secret(own))
        return {**pipeline.environment, **own}


def _task_payload(attempt: Attempt) -> dict[str, Any]:
    task, update = attempt.task, attempt.update()
    return {
        "track": {"id": task.track.id, "name": task.track.name},
        "task": {
            "id": attempt.state.id,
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


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if moment else None
