"""Starting a child and waiting for it, without the loop's subprocess support, which a kernel on Windows lacks."""

import asyncio
import errno
import itertools
import os
import secrets
import signal
import subprocess
from collections.abc import Mapping, Sequence

import psutil

from .guardian import guardian
from .system import OWN_SESSION, popen_args
from .threads import in_thread, settle, wait_out
from .tree import TAG_VARIABLE, any_tagged, end_tree

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_EXIT_REASONS = {
    126: "the program is not executable",
    127: "the program was not found",
    137: "it was killed, often for using too much memory",
    139: "it crashed with a segmentation fault",
    141: "it wrote to a pipe that its reader had closed",
}


class StartError(Exception):
    """A child could not be started. `exit_code` is what a shell would have given."""

    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def explain_exit(code: int) -> str:
    why = _EXIT_REASONS.get(code)
    if why is None and code - 128 in signal.valid_signals():
        why = f"it was ended by a signal, {signal.strsignal(code - 128)}"
    return f"exit code {code} ({why})" if why else f"exit code {code}"


class ProcessGroup:
    """The children of one run. What they leave running in the background lives until the group is closed."""

    def __init__(self, owner: str = "") -> None:
        """`owner` starts each tag, so that another process can find what is left if this one is killed."""
        self.grace = 3.0
        """The seconds between asking a child to end and killing it."""
        self._owner = owner
        self._tag_prefix = self.separate_tag()
        self._serials = itertools.count()
        self._pids_before: set[int] | None = None
        """Of the whole system, when the first child started."""
        self._leaders: set[int] = set()
        """The children that are running, or that left something running."""

    def separate_tag(self) -> str:
        """For processes that `close` does not end."""
        return f"{self._owner}{secrets.token_hex(8)}:"

    async def run(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], stdin: str | None, stdout: str, stderr: str
    ) -> int:
        """Run a program on these files and return its exit code, 128 + n for a signal.

        Returns when the process exits, even if its descendants still hold the files. If this call is cancelled,
        the program and its descendants are ended before the cancellation is raised.
        """
        if self._pids_before is None:
            guardian.watch(self._tag_prefix)
            self._pids_before = set(psutil.pids())
        tag = f"{self._tag_prefix}{next(self._serials)}:"
        descriptors: list[int] = []
        try:
            for path, flags in ((stdin or os.devnull, os.O_RDONLY), (stdout, _APPEND), (stderr, _APPEND)):
                descriptors.append(os.open(path, flags, 0o600))
            process = _start(argv, cwd, {**env, TAG_VARIABLE: tag}, *descriptors)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        self._leaders.add(process.pid)
        guardian.watch(str(process.pid))
        try:
            await _wait_for_exit(process)
        except BaseException:
            await wait_out(in_thread(self._end, process, tag))
            raise
        finally:
            # Deferred, so that it does not delay the start of the next child.
            asyncio.get_running_loop().call_soon(self._forget_if_group_is_empty, process.pid)
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    async def close(self) -> None:
        """End what was left in the background, daemons too."""
        if self._pids_before is None:
            return
        try:
            await asyncio.sleep(0)
            # Reading every process would cost more than a short run does, so only the new ones are read.
            if self._leaders or any_tagged(set(psutil.pids()) - self._pids_before, self._tag_prefix):
                await wait_out(in_thread(self._end_leftovers))
        finally:
            guardian.forget(self._tag_prefix, *map(str, self._leaders))

    def _forget_if_group_is_empty(self, leader: int) -> None:
        try:
            os.killpg(leader, 0)
        except (AttributeError, OSError):
            self._leaders.discard(leader)
            guardian.forget(str(leader))

    def _end(self, process: "subprocess.Popen[bytes]", tag: str) -> None:
        end_tree([process.pid], (tag,), self.grace)
        process.wait()

    def _end_leftovers(self) -> None:
        # These leaders were reaped, so a live process with one of their pids is unrelated, as is its session.
        end_tree([leader for leader in self._leaders if not psutil.pid_exists(leader)], (self._tag_prefix,), self.grace)


def _start(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], stdin: int, stdout: int, stderr: int
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            popen_args(argv, env), cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, **OWN_SESSION
        )
    except OSError as error:
        if error.filename == cwd:
            raise StartError(f"cannot run in the folder {cwd}: {error.strerror}") from None
        if error.errno == errno.E2BIG:
            raise StartError("the command and its values are too big for the system. Pass them in a file") from None
        code = 127 if error.errno == errno.ENOENT else 126
        raise StartError(f"cannot start `{argv[0]}`: {error.strerror}", code) from None
    except ValueError as error:
        raise StartError(f"cannot start `{argv[0]}`: {error}") from None


async def _wait_for_exit(process: "subprocess.Popen[bytes]") -> None:
    loop = asyncio.get_running_loop()
    try:
        descriptor = os.pidfd_open(process.pid)
    except (AttributeError, OSError):  # Only Linux has pidfd. Elsewhere a thread waits.
        await in_thread(process.wait)
        return
    exited = loop.create_future()
    try:
        loop.add_reader(descriptor, settle, exited, None)
        await exited
    finally:
        loop.call_soon(_close_pidfd, loop, descriptor)
    process.wait()


def _close_pidfd(loop: asyncio.AbstractEventLoop, descriptor: int) -> None:
    loop.remove_reader(descriptor)
    os.close(descriptor)
