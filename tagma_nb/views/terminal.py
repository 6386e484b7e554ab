"""A run's progress in a terminal: a line as each task ends and, on a screen, a live list of those at work."""

import contextlib
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from ..engine.events import Event, LapStart, RunStart, TaskRetry, TaskUpdate, now
from ..engine.state import RunState, short_id
from ..engine.status import FAILURES, UNENDED, Status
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
            self._note_update(event)
        elif type(event) is TaskRetry and not event.failed.reused:
            self._note_update(
                event.failed, f", trying again{f' in {format_duration(event.backoff)}' * bool(event.backoff)}"
            )
        elif type(event) is RunStart:
            for note in event.notes:
                self._print(note, "")
        elif type(event) is LapStart:
            self._print(f"↻ lap {event.lap} from {short_id(event.task_id)}", LOOKS["running"].color)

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

    def _note_update(self, update: TaskUpdate, then: str = "") -> None:
        if update.status in UNENDED:
            self._running[update.task_id] = None
            return
        self._running.pop(update.task_id, None)
        if update.task_id.endswith("]") and update.status is Status.SUCCESS:
            return  # A list may have a hundred thousand items.
        look = LOOKS[update.status]
        if update.reused:
            self._print(f"{look.symbol} {short_id(update.task_id)}  {look.word}, {update.note}", look.color)
            return
        then += f" ({update.note})" * bool(update.note)
        took = "" if update.duration_ms is None else f" in {format_duration(update.duration_ms / 1000)}"
        reason = f": {one_line(update.reason, 300)}" if update.reason else ""
        self._print(f"{look.symbol} {short_id(update.task_id)}  {look.word}{took}{then}{reason}", look.color)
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
            text.append(f"{LOOKS['running'].symbol} {short_id(task.id)}  {so_far:.0f} s  ", LOOKS["running"].color)
            text.append(
                one_line(tail_lines(as_shown(task.tail("stdout", 1000) or task.tail("stderr", 1000)), 1), 200) + "\n",
                "dim",
            )
        return text.append(f"{tally(self._state)} · {elapsed(self._state):.0f} s", "dim")
