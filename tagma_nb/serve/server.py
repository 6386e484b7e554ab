"""Serving one pipeline."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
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
from ..engine.reuse.digests import digest
from ..plugins.extras import lacking_extra
from ..process import child_environment
from ..spec.problems import PipelineError, Problems, TagmaError
from ..spec.starters import StartOn
from ..store.folders import store_folder
from ..store.marks import Marks
from .starters import keep_schedule, next_time, note_files, watch_files

MOST_AT_ONCE = 16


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
        self._undo = contextlib.ExitStack()
        file = pipeline.spec.source and pipeline.spec.source.file
        self._known_as = os.path.relpath(file, pipeline.workdir) if file else pipeline.name

    def start(self) -> Self:
        """Returns at once. Raises PipelineError."""
        self._check()
        try:
            lock = FileLock(
                store_folder(self.pipeline.workdir, "serving") / digest(self._known_as, "")[:16], thread_local=False
            )
            lock.acquire(timeout=0)
            self._undo.callback(lock.release)
            for entry in self.pipeline.spec.config.start_on:
                self._listen(entry) if entry.webhook else self._watch(entry)
        except (Timeout, TagmaError) as error:
            self.stop()
            why = (
                f"{self._known_as} is being served already. Stop that first."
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
            self._undo.close()
            for run in live:
                run.control.done.result()
            self.has_stopped.set()
            self._say("Stopped.")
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
                if lacking := not entry.file and lacking_extra("serve", "aiohttp", "cronsim"):
                    raise ValueError(lacking)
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
            if spec.config.inputs or not entry.webhook:  # Or else only a request can tell which names there will be.
                from_event = ["file"] if entry.file else list(spec.config.inputs or ()) if entry.webhook else []
                Planner(self._namespace, child_environment()).plan(
                    spec, [*entry.inputs, *from_event], extras=from_event
                )

    def _watch(self, entry: StartOn) -> None:
        workdir = self.pipeline.workdir
        marks = self._undo.enter_context(
            Marks(workdir, f"{self._known_as} {entry.cron or entry.file} {entry.timezone}")
        )
        if entry.cron and entry.timezone:
            due = next_time(entry.cron, entry.timezone, now()).astimezone(ZoneInfo(entry.timezone))
            self._say(f"On the schedule `{entry.cron}`, next at {due:%Y-%m-%d %H:%M %Z}.")
            work = functools.partial(keep_schedule, entry.cron, entry.timezone, marks)
        else:
            old = note_files(workdir, str(entry.file), marks)
            self._say(
                f"Watching for `{entry.file}`." + f" The {old:,} that are there already start no run." * bool(old)
            )
            work = functools.partial(watch_files, workdir, str(entry.file), marks)

        def start_run(why: str, inputs: dict[str, Any]) -> Future[None]:
            try:
                return self._start_run(why, entry.inputs | inputs).control.done
            except TagmaError:  # It has been said.
                refused: Future[None] = Future()
                refused.set_result(None)
                return refused

        def keep_at_it() -> None:
            while not self._stopping.is_set():
                try:
                    work(start_run, self._stopping)
                except (TagmaError, OSError) as error:
                    self._say(f"`{entry.cron or entry.file}` met a fault, and tries again in a minute: {error}")
                    self._stopping.wait(60)

        thread = threading.Thread(target=keep_at_it, name="tagma-serve", daemon=True)
        thread.start()
        self._undo.callback(thread.join)

    def _listen(self, entry: StartOn) -> None:
        from ..plugins.webhooks import Address, listening

        declared = self.pipeline.spec.config.inputs

        def receive(body: Any) -> tuple[int, dict[str, Any]]:
            if not isinstance(body, dict):
                return 400, {"error": "the body must be a JSON object"}
            if len(self._live) >= MOST_AT_ONCE:
                return 429, {"error": f"{MOST_AT_ONCE} runs are going. Try again later"}
            inputs = {name: value for name, value in body.items() if not declared or name in declared}
            try:
                return 202, {"run_id": self._start_run(f"a request to {entry.webhook}", inputs | entry.inputs).id}
            except TagmaError as error:
                return 400, {"error": str(error)}

        secret = os.environ[entry.secret_env or ""]
        address = Address(entry.host, entry.port, entry.webhook or "", secret, entry.max_body_bytes)
        self._undo.enter_context(listening(address, receive))
        self._say(f"Listening on http://{entry.host}:{entry.port}{entry.webhook}")

    def _start_run(self, why: str, inputs: dict[str, Any]) -> Run:
        with self._lock:
            try:
                if self._stopping.is_set():
                    raise TagmaError("the server is stopping.")
                mode = LaunchMode(attended=False, extra_inputs=inputs)
                run = Run.of(session.launch(self.pipeline.spec, inputs, RunOptions(namespace=self._namespace), mode))
            except TagmaError as error:
                self._say(f"No run for {why}: {error}")
                raise
            self._live.add(run)
            self._say(f"{run.id} starts, for {why}.")
            run.control.done.add_done_callback(lambda _: self._note_end(run))
            run.control.start()
        return run

    def _note_end(self, run: Run) -> None:
        self._live.discard(run)
        self._say(" ".join([f"{run.id}: {run.status}.", *[f"{run.reason}."] * bool(run.reason), *run.advice()]))

    def _say(self, line: str) -> None:
        self.log.append(line := f"{datetime.now():%H:%M:%S} {line}")
        self.on_line(line)
