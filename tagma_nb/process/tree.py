"""Ending a process tree: terminate, wait, kill.

Run as a script, this is the guardian. It waits until its parent exits, for any reason, and then ends what the parent
left running. That is why it imports nothing from the package.
"""

import contextlib
import os
import sys
import time
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

TAG_VARIABLE = "TAGMA_PROCESS"
"""Holds a unique tag for each child, to find descendants that have left both their parent and their session."""


def identity_of(process: "psutil.Process") -> str:
    """Unlike a process id, it is never given to another process."""
    return f"{process.pid}@{process.create_time()}"


def any_tagged(pids: Iterable[int], tag: str) -> bool:
    import psutil

    for pid in pids:
        with contextlib.suppress(psutil.Error, OSError):
            if psutil.Process(pid).environ().get(TAG_VARIABLE, "").startswith(tag):
                return True
    return False


def end_tree(
    leaders: Collection[int], tags: tuple[str, ...], grace: float, others: "Iterable[psutil.Process]" = ()
) -> None:
    """End the `leaders` and their sessions, all whose tag starts with one of `tags`, the `others`, and descendants."""
    members = _members(leaders, tags, set(others))
    _signal(members, "terminate", "resume")  # A stopped process would never see the signal.
    _wait_until_gone(members, grace)
    for _ in range(10):  # They may start others while we kill.
        members = _members(leaders, tags, members)
        if not members:
            return
        _signal(members, "kill")
        _wait_until_gone(members, 0.5)


def _signal(processes: "set[psutil.Process]", *steps: str) -> None:
    """All are stopped first, or a shell would see its child end and start its next command."""
    import psutil

    for step in ("suspend", *steps):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                getattr(process, step)()


def _members(leaders: Collection[int], tags: tuple[str, ...], known: "set[psutil.Process]") -> "set[psutil.Process]":
    import psutil

    children: dict[int, list[psutil.Process]] = {}
    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
            session = os.getsid(pid) if hasattr(os, "getsid") else pid
            if session in leaders or process in known or process.environ().get(TAG_VARIABLE, "").startswith(tags):
                found.append(process)
    for process in found:
        found += children.pop(process.pid, [])
    return set(filter(_is_alive, found))


def _is_alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _wait_until_gone(processes: "set[psutil.Process]", seconds: float) -> None:
    # Not psutil.wait_procs: that reaps, and the direct child's exit code belongs to whoever started it.
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _end_listed(entries: list[str]) -> None:
    import psutil

    others = []
    for entry in (entry for entry in entries if "@" in entry):
        with contextlib.suppress(psutil.Error):
            if identity_of(process := psutil.Process(int(entry.partition("@")[0]))) == entry:
                others.append(process)
    leaders = {int(entry) for entry in entries if entry.isdigit()}
    end_tree(leaders, tuple(entry for entry in entries if ":" in entry), 1, others)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    with open(sys.argv[1]) as file:
        listed = file.readline().split()
    os.remove(sys.argv[1])
    if listed:
        _end_listed(listed)
