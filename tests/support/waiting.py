import socket
import time

import psutil


def until(condition, seconds=30):
    """Wait for the condition to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return found


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pids_in(file, count):
    until(lambda: file.exists() and len(file.read_text().split()) >= count)
    return [int(word) for word in file.read_text().split()]


# A child, one that ignores the polite signal, one in a session of its own, and one with no parent or environment.
FAMILY = (
    "echo $$ >> pids; sleep 600 & echo $! >> pids; (trap '' TERM; exec sleep 600) & echo $! >> pids; "
    "(setsid sleep 600 & echo $! >> pids); (env -i sleep 600 & echo $! >> pids); wait"
)
FAMILY_SIZE = 5


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
