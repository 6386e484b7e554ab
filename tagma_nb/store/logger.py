"""A run's `pipeline.log`."""

import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from .folders import cannot_write, log_folder
from .streams import private_opener

Level = Literal["info", "warn", "error", "debug", "section", "quiet"]

_TASK_PREFIX = re.compile(r"\[task:(.+)\]")
_TAGS = {"info": "", "warn": "WARN: ", "error": "ERROR: ", "debug": "DEBUG: "}
_CONSOLE_LEVELS = {"info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
_console = logging.getLogger("tagma_nb")
_console.addHandler(logging.NullHandler())


class LogRecord(NamedTuple):
    level: Level
    task_id: str | None
    timestamp: str
    text: str


class Logger:
    """Writes `<workdir>/.tagma/logs/<run id>/pipeline.log`.

    `info`, `warn` and `error` also go to Python's `tagma_nb` logger, which is silent until logging is configured.
    """

    def __init__(
        self, workdir: str | os.PathLike[str], run_id: str, on_record: Callable[[LogRecord], object] | None = None
    ) -> None:
        self.dir = log_folder(Path(workdir), run_id)
        self.path = self.dir / "pipeline.log"
        self.on_record = on_record
        self._second, self._clock = 0, ""
        try:
            self._file = open(self.path, "a", encoding="utf-8", errors="replace", opener=private_opener)  # noqa: SIM115
        except OSError as error:
            raise cannot_write(self.path, error) from None

    def info(self, prefix: str, message: str) -> None:
        self._prefixed("info", prefix, message)

    def warn(self, prefix: str, message: str) -> None:
        self._prefixed("warn", prefix, message)

    def error(self, prefix: str, message: str) -> None:
        self._prefixed("error", prefix, message)

    def debug(self, prefix: str, message: str) -> None:
        self._prefixed("debug", prefix, message)

    def section(self, title: str, task_id: str | None = None) -> None:
        self.write("section", task_id, f"\n━━━ {title} ━━━")

    def quiet(self, text: str, task_id: str | None = None) -> None:
        self.write("quiet", task_id, text)

    def write(self, level: Level, task_id: str | None, text: str, prefix: str = "") -> None:
        second, millisecond = divmod(time.time_ns() // 10**6, 1000)
        if second != self._second:
            self._second, self._clock = second, time.strftime("%H:%M:%S", time.localtime(second))
        timestamp = f"{self._clock}.{millisecond:03}"
        if level in _TAGS:
            text = f"{timestamp} {prefix or (f'[task:{task_id}]' if task_id else '[pipeline]')} {_TAGS[level]}{text}"
        self._file.write(f"{text}\n")
        if level in _CONSOLE_LEVELS:
            _console.log(_CONSOLE_LEVELS[level], "%s", text)
        if self.on_record:
            self.on_record(LogRecord(level, task_id, timestamp, text))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _prefixed(self, level: Level, prefix: str, message: str) -> None:
        task = _TASK_PREFIX.search(prefix)
        self.write(level, task[1] if task else None, message, prefix)
