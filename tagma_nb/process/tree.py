"""Ending a process tree: terminate, wait, kill.

Run as a script, this is the guardian. It waits until its parent exits, for any reason, and then ends what the parent
left running. That is why it imports nothing from the package.
"""

import contextlib
import os
import sys
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

TAG_VARIABLE = "TAGMA_PROCESS"
"""Holds a unique tag for each child, to find descendants that have left both their parent and their session."""


def end_tree(leaders: Collection[int], tags: tuple[str, ...], grace: float) -> None:
    """End these processes, their sessions and descendants, and all whose tag starts with one of `tags`."""
    members = _members(leaders, tags, set())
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


if __name__ == "__main__":
    sys.stdin.buffer.read()
    with open(sys.argv[1]) as file:
        entries = file.readline().split()
    os.remove(sys.argv[1])
    if entries:
        end_tree(
            {int(entry) for entry in entries if entry.isdigit()}, tuple(entry for entry in entries if ":" in entry), 1
        )
