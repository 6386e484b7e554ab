"""A run's progress in a terminal: a line for each finished task and, on a TTY, a live list of the running ones."""

import contextlib
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from ..engine.model.descriptions import describe_event
from ..engine.model.events import Event, LapStart, RunStart, TaskRetry, TaskUpdate, now
from ..engine.model.state import RunState
from ..engine.model.status import FAILURES, UNFINISHED, Status
from ..engine.model.step_id import StepId
from ..spec.durations import format_duration
from ..store.streams import tail_lines
from .looks import LOOKS, elapsed, status_counts, usage_caption
from .plain import clean_text, one_line

if TYPE_CHECKING:
    from rich.text import Text

_MAX_LISTED = 8


class TerminalView:
    def __init__(self, state: RunState, file: IO[str]) -> None:
        self._state, self._file = state, file
        self._running: dict[str, None] = {}
        self._buffered: list[tuple[str, str]] | None = None
        self._live = None
        if file.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(file=file, force_jupyter=False, highlight=False)
            self._live = Live(
                console=console,
                get_renderable=self._render_running,
                refresh_per_second=8,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()

    def on_event(self, event: Event) -> None:
        if type(event) is TaskUpdate:
            self._print_update(event, event)
        elif type(event) is TaskRetry and not event.failed.reused:
            self._print_update(event.failed, event)
        elif type(event) is RunStart:
            for note in event.notes:
                self._print(note, "")
        elif type(event) is LapStart:
            self._print(f"↻ {StepId(event.task_id).short}  {describe_event(event)}", LOOKS["running"].color)

    def close(self) -> None:
        """Print how the run ended."""
        if self._live:
            self._live.stop()
        state = self._state
        stats = filter(None, [status_counts(state), format_duration(elapsed(state)), usage_caption(state.usage)])
        self._print(f"{LOOKS[state.status]}: {' · '.join(stats)}", LOOKS[state.status].color)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses the live list and buffers output, so that nothing is drawn over a prompt."""
        self._buffered = []
        if self._live:
            self._live.stop()
        try:
            yield
        finally:
            buffered, self._buffered = self._buffered, None
            for text, color in buffered:
                self._print(text, color)
            if self._live and not self._state.finished_at:
                self._live.start()

    def _print_update(self, update: TaskUpdate, event: Event) -> None:
        if update.status in UNFINISHED:
            self._running[update.task_id] = None
            return
        self._running.pop(update.task_id, None)
        if StepId(update.task_id).item is not None and update.status is Status.SUCCESS:
            return  # A line for each item would flood the terminal.
        look = LOOKS[update.status]
        self._print(f"{look.symbol} {StepId(update.task_id).short}  {one_line(describe_event(event), 500)}", look.color)
        if update.reused:
            return
        output = update.normalized_output or update.stdout
        output = (
            tail_lines(clean_text(f"{output}\n{update.stderr}"), 15)
            if update.status in FAILURES
            else tail_lines(clean_text(output), 5)
        )
        if output:
            self._print("\n".join(f"    {line[:200]}" for line in output.split("\n")), "")

    def _print(self, text: str, color: str) -> None:
        if self._buffered is not None:
            self._buffered.append((text, color))
        elif self._live:
            self._live.console.print(text, style=color or "dim", markup=False, emoji=False, soft_wrap=True)
        else:
            with contextlib.suppress(BrokenPipeError):  # A closed pipe, as with `| head`, must not stop the run.
                print(text, file=self._file, flush=True)

    def _render_running(self) -> "Text":
        from rich.text import Text

        text = Text(no_wrap=True, overflow="ellipsis")
        for task in filter(None, map(self._state.steps.get, list(self._running)[:_MAX_LISTED])):
            seconds = (now() - (task.started_at or now())).total_seconds()
            text.append(f"{LOOKS['running'].symbol} {StepId(task.id).short}  {seconds:.0f} s  ", LOOKS["running"].color)
            text.append(
                one_line(tail_lines(clean_text(task.tail("stdout", 1000) or task.tail("stderr", 1000)), 1), 200) + "\n",
                "dim",
            )
        return text.append(f"{status_counts(self._state)} · {elapsed(self._state):.0f} s", "dim")
