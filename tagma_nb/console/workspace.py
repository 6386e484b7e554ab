"""The workdir that a console shows, and the runs and servers that it has started there."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from ..api.pipeline import load_pipeline
from ..api.resuming import prepare_resume
from ..api.session import session
from ..editor import Editor
from ..engine.journal.history import history_of
from ..engine.plan.options import LaunchMode
from ..engine.reuse.resume_plan import ResumeRequest
from ..engine.run.control import RunControl
from ..serve import Server
from ..spec.paths import existing_folder
from ..spec.problems import TagmaError
from ..store.journal import Journal, RunRow
from .pipeline_files import file_inside, pipeline_files

_SUSPEND_SECONDS = 2


class Workspace:
    def __init__(self, workdir: str | Path, namespace: Mapping[str, Any]) -> None:
        self.workdir, self.namespace = existing_folder(workdir), namespace
        self.servers: dict[str, Server | str] = {}
        """By file: its server, or why that could not start."""
        self.drafts: dict[Path, Editor] = {}
        """By file: an editor that was left with changes that are not applied."""
        self._live: set[RunControl] = set()
        self._launching = threading.Lock()

    def runs(self) -> list[RunRow]:
        if not Journal.exists(self.workdir):
            return []
        with Journal(self.workdir) as journal:
            return journal.runs()

    def live_run(self, run_id: str) -> RunControl | None:
        """The run, if it is going in this process."""
        control = session.runs.get((self.workdir, run_id))
        return control if control and not control.done.done() else None

    def start(self, file: str, inputs: Mapping[str, Any]) -> str:
        """Returns the new run's id. Raises TagmaError."""
        with self._launching:
            spec = load_pipeline(file_inside(self.workdir, file), self.workdir).spec
            return self._begin(session.launch(spec, inputs, {"namespace": self.namespace}, LaunchMode()))

    def resume(self, run_id: str) -> str:
        """Returns the id under which it goes on. Raises TagmaError, also if it needs its notebook."""
        with self._launching:
            if file := history_of(self.workdir, run_id).header.file:
                file_inside(self.workdir, file)  # A resume reads the file again.
            request = ResumeRequest(self.workdir, run_id)
            return self._begin(prepare_resume(request, {"namespace": self.namespace}, LaunchMode())())

    def serve(self, on_line: Callable[[str], object] = lambda line: None) -> None:
        """Serve each pipeline that has a `start_on`. One that is refused does not keep the others from starting."""
        for found in pipeline_files(self.workdir):
            if not (found.spec and found.spec.config.start_on):
                continue

            def log(line: str, file: str = found.name) -> None:
                on_line(f"{file}: {line}")

            try:
                server = Server(load_pipeline(self.workdir / found.name, self.workdir), namespace=self.namespace)
                server.on_line = log
                self.servers[found.name] = server.start()
            except TagmaError as error:
                self.servers[found.name] = str(error)
                log(str(error))
        if not self.servers:
            on_line("No pipeline here has a `start_on`, so `--serve` starts nothing.")

    def stop_serving(self) -> None:
        for server in self.servers.values():
            if isinstance(server, Server):
                server.stop()

    def close(self) -> None:
        """A run that only waits at a gate is suspended. The others are aborted, and can be resumed."""
        self.stop_serving()
        live = list(self._live)
        waiting = [each for each in live if each.state.gates]
        for control in waiting:
            control.leave_unattended()
        wait([each.done for each in waiting], _SUSPEND_SECONDS)
        for control in live:
            control.stop("the console was stopped")
        for control in live:
            with contextlib.suppress(TagmaError):
                control.done.result()

    def _begin(self, control: RunControl) -> str:
        self._live.add(control)
        control.done.add_done_callback(lambda _: self._live.discard(control))
        control.start()
        return control.state.run_id
