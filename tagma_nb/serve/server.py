"""Serving one pipeline."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

from filelock import FileLock, Timeout

from ..api.pipeline import Pipeline
from ..api.run import Run
from ..api.session import session
from ..engine.model.events import now
from ..engine.plan.options import LaunchMode, RunOptions, namespace_of
from ..engine.plan.planner import Planner
from ..engine.run.control import RunControl
from ..plugins.extras import missing_extra
from ..process import child_environment
from ..spec.problems import PipelineError, Problems, TagmaError
from ..spec.start_on import StartOn
from ..store.folders import store_folder
from ..store.plain import plain_digest
from ..store.serve_state import ServeState
from .files import FileWatch, record_existing_files
from .schedule import StartRun, next_time, run_schedule

MAX_CONCURRENT_RUNS = 16


class Server:
    """Starts a pipeline's runs as its `start_on` says, on threads of its own. A run that meets a gate is suspended."""

    def __init__(self, pipeline: Pipeline, *, namespace: Mapping[str, Any] | None = None) -> None:
        self.pipeline = pipeline
        self.log: deque[str] = deque(maxlen=200)
        self.on_line: Callable[[str], object] = lambda line: None
        self.has_stopped = threading.Event()
        self._namespace = namespace_of(RunOptions(namespace=namespace))
        self._live: set[Run] = set()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._cleanup = contextlib.ExitStack()
        file = pipeline.spec.source and pipeline.spec.source.file
        self._pipeline_key = os.path.relpath(file, pipeline.workdir) if file else pipeline.name

    def start(self) -> Self:
        """Returns at once. Raises PipelineError."""
        self._check()
        try:
            lock = FileLock(
                store_folder(self.pipeline.workdir, "serving") / plain_digest(self._pipeline_key)[:16],
                thread_local=False,
            )
            lock.acquire(timeout=0)
            self._cleanup.callback(lock.release)
            for entry in self.pipeline.spec.config.start_on:
                if entry.webhook:
                    self._listen(entry)
                else:
                    self._watch(entry)
        except (Timeout, TagmaError) as error:
            self.stop()
            why = (
                f"{self._pipeline_key} is being served already. Stop that first."
                if isinstance(error, Timeout)
                else str(error)
            )
            raise PipelineError.of(why) from None
        return self

    def stop(self) -> None:
        """Abort its runs, which can be resumed, and wait for their end."""
        with self._lock:
            was_stopping, live = self._stopping.is_set(), list(self._live)
            self._stopping.set()
        if not was_stopping:
            for run in live:
                run.abort()
            self._cleanup.close()
            for run in live:
                run.control.done.result()
            self.has_stopped.set()
            self._log_line("Stopped.")
        self.has_stopped.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return "\n".join([f"Serving {self.pipeline.name}", *self.log])

    def _check(self) -> None:
        spec = self.pipeline.spec
        problems, entries = Problems(spec.source), spec.config.start_on
        if not entries:
            problems.add((), 'it has no `start_on`. Add one, such as `start_on: {cron: "0 9 * * *", timezone: UTC}`.')
        for position, entry in enumerate(entries):
            try:
                if problem := not entry.file and missing_extra("serve", "aiohttp", "cronsim"):
                    raise ValueError(problem)
                if entry.secret_env and not os.environ.get(entry.secret_env):
                    raise ValueError(
                        f"the webhook's secret is not set. Set the environment variable {entry.secret_env}."
                    )
                if entry.cron and entry.timezone:
                    next_time(entry.cron, entry.timezone, now())
            except ValueError as error:
                problems.add(("start_on", position), str(error))
        problems.raise_any()
        for entry in entries:
            if spec.config.inputs or not entry.webhook:  # Otherwise the input names depend on the request.
                from_event = []
                if entry.file:
                    from_event = ["file"]
                elif entry.webhook:
                    from_event = list(spec.config.inputs or ())
                Planner(self._namespace, child_environment()).plan(
                    spec, [*entry.inputs, *from_event], extras=from_event
                )

    def _watch(self, entry: StartOn) -> None:
        workdir = self.pipeline.workdir
        state = self._cleanup.enter_context(
            ServeState(workdir, f"{self._pipeline_key} {entry.cron or entry.file} {entry.timezone}")
        )
        work: Callable[[StartRun, threading.Event], None]
        if entry.cron and entry.timezone:
            due = next_time(entry.cron, entry.timezone, now()).astimezone(ZoneInfo(entry.timezone))
            self._log_line(f"On the schedule `{entry.cron}`, next at {due:%Y-%m-%d %H:%M %Z}.")
            work = functools.partial(run_schedule, entry.cron, entry.timezone, state)
        else:
            existing = record_existing_files(workdir, str(entry.file), state)
            note = f" The {existing:,} that are there already start no run." if existing else ""
            self._log_line(f"Watching for `{entry.file}`.{note}")
            work = FileWatch(workdir, str(entry.file), state, self._log_line).run

        def start_run(why: str, inputs: dict[str, Any]) -> RunControl | None:
            with contextlib.suppress(TagmaError):  # Already logged.
                return self._start_run(why, entry.inputs | inputs).control
            return None

        def work_with_retries() -> None:
            while not self._stopping.is_set():
                try:
                    work(start_run, self._stopping)
                except (TagmaError, OSError) as error:
                    self._log_line(f"`{entry.cron or entry.file}` failed, and is tried again in a minute: {error}")
                    self._stopping.wait(60)

        thread = threading.Thread(target=work_with_retries, name="tagma-serve", daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)

    def _listen(self, entry: StartOn) -> None:
        from ..plugins.webhooks import Address, listening

        declared = self.pipeline.spec.config.inputs

        def receive(body: Any) -> tuple[int, dict[str, Any]]:
            if not isinstance(body, dict):
                return 400, {"error": "the body must be a JSON object"}
            if len(self._live) >= MAX_CONCURRENT_RUNS:
                return 429, {"error": f"{MAX_CONCURRENT_RUNS} runs are going. Try again later"}
            inputs = {name: value for name, value in body.items() if not declared or name in declared}
            try:
                return 202, {"run_id": self._start_run(f"a request to {entry.webhook}", inputs | entry.inputs).id}
            except TagmaError as error:
                return 400, {"error": str(error)}

        secret = os.environ[entry.secret_env or ""]
        address = Address(entry.host, entry.port, entry.webhook or "", secret, entry.max_body_bytes)
        self._cleanup.enter_context(listening(address, receive))
        self._log_line(f"Listening on http://{entry.host}:{entry.port}{entry.webhook}")

    def _start_run(self, why: str, inputs: dict[str, Any]) -> Run:
        with self._lock:
            try:
                if self._stopping.is_set():
                    raise TagmaError("the server is stopping.")
                mode = LaunchMode(attended=False, extra_inputs=inputs)
                run = Run.of(session.launch(self.pipeline.spec, inputs, RunOptions(namespace=self._namespace), mode))
            except TagmaError as error:
                self._log_line(f"No run for {why}: {error}")
                raise
            self._live.add(run)
            self._log_line(f"{run.id} starts, for {why}.")
            run.control.done.add_done_callback(lambda _: self._on_run_end(run))
            run.control.start()
        return run

    def _on_run_end(self, run: Run) -> None:
        self._live.discard(run)
        reason = [f"{run.reason}."] if run.reason else []
        self._log_line(" ".join([f"{run.id}: {run.status}.", *reason, *run.advice()]))

    def _log_line(self, line: str) -> None:
        self.log.append(line := f"{datetime.now():%H:%M:%S} {line}")
        self.on_line(line)
