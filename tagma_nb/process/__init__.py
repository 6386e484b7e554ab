"""Child processes, threads, and catching their output. All that differs between platforms is in this package."""

from .child import ProcessGroup, StartError, explain_exit
from .loop_thread import LoopThread
from .system import GET_A_SHELL, child_environment, posix_shell, shell_argv, wait_for_input
from .threads import in_thread, settle, wait_out

__all__ = [
    "GET_A_SHELL",
    "LoopThread",
    "ProcessGroup",
    "StartError",
    "child_environment",
    "explain_exit",
    "in_thread",
    "posix_shell",
    "settle",
    "shell_argv",
    "wait_for_input",
    "wait_out",
]
