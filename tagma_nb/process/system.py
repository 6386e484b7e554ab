"""The shell, the environment and the terminal, on each platform."""

import atexit
import contextlib
import functools
import os
import re
import select
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

WINDOWS = sys.platform == "win32"
GET_A_SHELL = "Install Git for Windows, whose `sh` is then used; or write the command as `{argv: [...]}`"
OWN_SESSION: dict[str, Any] = {"start_new_session": True, "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}
"""Shields a child from our interrupts and our terminal. On Windows it gets a new console, in the default code page."""
_CONSOLE_ENCODING = "oem"
_ENABLE_ECHO_INPUT = 4
_CMD_FLAGS = ["/d", "/s", "/c"]


def posix_shell(environment: Mapping[str, str]) -> str | None:
    """The path of a POSIX shell. Windows has one only if Git for Windows, or the like, is installed."""
    if chosen := environment.get("PIPELINE_SHELL") or ("" if WINDOWS else "/bin/sh"):
        return chosen
    git = shutil.which("git", path=environment.get("PATH"))
    beside_git = [str(Path(git).parents[1] / "bin")] if git else []
    return shutil.which("sh", path=os.pathsep.join([environment.get("PATH", ""), *beside_git]))


def shell_argv(script: str, environment: Mapping[str, str]) -> list[str]:
    if shell := posix_shell(environment):
        return [shell, "-c", script]
    return [environment.get("COMSPEC", "cmd.exe"), *_CMD_FLAGS, script.strip()]


def popen_args(argv: Sequence[str], environment: Mapping[str, str]) -> Sequence[str] | str:
    """The `args` for `Popen`. Raises ValueError for a command that Windows would misread."""
    if not WINDOWS:
        return argv
    if list(argv[1:4]) == _CMD_FLAGS:
        if "\n" in argv[4]:
            raise ValueError(f"cmd.exe would run only the first of several lines. {GET_A_SHELL}")
        return f'"{argv[0]}" {" ".join(_CMD_FLAGS)} "{argv[4]}"'  # It does not follow the usual rules of quoting.
    program = shutil.which(argv[0], path=environment.get("PATH")) or argv[0]  # Windows would search our own PATH.
    if program.lower().endswith((".bat", ".cmd")) and re.search(r"[&|<>^%\r\n]", "".join(argv[1:])):
        raise ValueError("it is a batch file, which would run a part of these arguments as a command")
    return [program, *argv[1:]]


def child_environment() -> dict[str, str]:
    """Our own environment, in which `python` and `pip` are this interpreter's and print without delay."""
    environment = dict(os.environ)
    path = [_scripts_folder(), os.path.dirname(sys.executable), environment.get("PATH", os.defpath)]
    environment["PATH"] = os.pathsep.join(dict.fromkeys(path))
    environment.setdefault("PYTHONUNBUFFERED", "1")
    if WINDOWS:
        environment.setdefault("PYTHONIOENCODING", "utf-8")
    if "matplotlib_inline" in environment.get("MPLBACKEND", ""):  # The kernel sets it, and it works only in a kernel.
        del environment["MPLBACKEND"]
    return environment


def decode_output(data: bytes | bytearray) -> str:
    """Elsewhere, bytes that are not UTF-8 become surrogates. On Windows they are in the console's code page."""
    if not WINDOWS:
        return data.decode(errors="surrogateescape")
    return "\n".join(map(_decode_line, data.replace(b"\r\n", b"\n").split(b"\n")))


def _decode_line(line: bytes | bytearray) -> str:
    """One output may mix the two, as when cmd.exe runs `echo` and then Python."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode(_CONSOLE_ENCODING, errors="replace")


def keep_stdin_open() -> None:
    """Python aborts if it closes standard input at exit while a thread is reading. An extra reference prevents that."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(sys.__stdin__))


@contextlib.contextmanager
def without_echo(stream: IO[str]) -> Iterator[None]:
    """What is typed at a terminal is not shown."""
    if not stream.isatty():
        yield
        return
    restore = _turn_echo_off(stream.fileno())
    atexit.register(restore)  # The thread that asks is a daemon, and may never get to the end of this block.
    try:
        yield
    finally:
        atexit.unregister(restore)
        restore()


def _turn_echo_off(descriptor: int) -> Callable[[], object]:
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        console, mode = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor)), ctypes.c_ulong()
        ctypes.windll.kernel32.GetConsoleMode(console, ctypes.byref(mode))
        ctypes.windll.kernel32.SetConsoleMode(console, mode.value & ~_ENABLE_ECHO_INPUT)
        return lambda: ctypes.windll.kernel32.SetConsoleMode(console, mode)
    import termios

    before, quiet = termios.tcgetattr(descriptor), termios.tcgetattr(descriptor)
    quiet[3] = quiet[3] & ~termios.ECHO | termios.ECHONL
    termios.tcsetattr(descriptor, termios.TCSANOW, quiet)
    return lambda: termios.tcsetattr(descriptor, termios.TCSANOW, before)


def wait_for_input(stream: IO[str], seconds: float) -> bool:
    """Whether to read now. On a terminal, a blocked read would swallow a line meant for another reader."""
    return WINDOWS or not stream.isatty() or bool(select.select([stream], [], [], seconds)[0])


@functools.cache
def _scripts_folder() -> str:
    return sysconfig.get_path("scripts")
