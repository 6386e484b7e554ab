"""A run's progress in a terminal: a line as each task ends and, on a screen, a live list of those at work."""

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
from .looks import LOOKS, elapsed, tally, usage_caption
from .plain import as_shown, one_line

if TYPE_CHECKING:
    from rich.text import Text

_MOST_LISTED = 8


class TerminalView:
    def __init__(self, state: RunState, file: IO[str]) -> None:
        self._state, self._file = state, file
        self._running: dict[str, None] = {}
        self._held_back: list[tuple[str, str]] | None = None
        self._live = None
        if file.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(file=file, force_jupyter=False, highlight=False)
            self._live = Live(
                console=console,
                get_renderable=self._at_work,
                refresh_per_second=8,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()

    def note(self, event: Event) -> None:
        if type(event) is TaskUpdate:
            self._note_update(event, event)
        elif type(event) is TaskRetry and not event.failed.reused:
            self._note_update(event.failed, event)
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
        figures = filter(None, [tally(state), format_duration(elapsed(state)), usage_caption(state.usage)])
        self._print(f"{LOOKS[state.status]}: {' · '.join(figures)}", LOOKS[state.status].color)

    @contextlib.contextmanager
    def out_of_the_way(self) -> Iterator[None]:
        """While a question is on the screen, nothing is drawn over it."""
        self._held_back = []
        if self._live:
            self._live.stop()
        try:
            yield
        finally:
            held_back, self._held_back = self._held_back, None
            for text, color in held_back:
                self._print(text, color)
            if self._live and not self._state.finished_at:
                self._live.start()

    def _note_update(self, update: TaskUpdate, event: Event) -> None:
        if update.status in UNFINISHED:
            self._running[update.task_id] = None
            return
        self._running.pop(update.task_id, None)
        if StepId(update.task_id).item is not None and update.status is Status.SUCCESS:
            return  # A list may have a hundred thousand items.
        look = LOOKS[update.status]
        self._print(f"{look.symbol} {StepId(update.task_id).short}  {one_line(describe_event(event), 500)}", look.color)
        if update.reused:
            return
        said = update.normalized_output or update.stdout
        said = (
            tail_lines(as_shown(f"{said}\n{update.stderr}"), 15)
            if update.status in FAILURES
            else tail_lines(as_shown(said), 5)
        )
        if said:
            self._print("\n".join(f"    {line[:200]}" for line in said.split("\n")), "")

    def _print(self, text: str, color: str) -> None:
        if self._held_back is not None:
            self._held_back.append((text, color))
        elif self._live:
            self._live.console.print(text, style=color or "dim", markup=False, emoji=False, soft_wrap=True)
        else:
            with contextlib.suppress(BrokenPipeError):  # The reader has seen enough; the run goes on.
                print(text, file=self._file, flush=True)

    def _at_work(self) -> "Text":
        from rich.text import Text

        text = Text(no_wrap=True, overflow="ellipsis")
        for task in filter(None, map(self._state.steps.get, list(self._running)[:_MOST_LISTED])):
            so_far = (now() - (task.started_at or now())).total_seconds()
            text.append(f"{LOOKS['running'].symbol} {StepId(task.id).short}  {so_far:.0f} s  ", LOOKS["running"].color)
            text.append(
                one_line(tail_lines(as_shown(task.tail("stdout", 1000) or task.tail("stderr", 1000)), 1), 200) + "\n",
                "dim",
            )
        return text.append(f"{tally(self._state)} · {elapsed(self._state):.0f} s", "dim")
