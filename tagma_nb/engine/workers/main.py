"""A worker process: it loads a function, calls it, and reports all that the call does."""

import asyncio
import contextlib
import functools
import importlib
import inspect
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...process import capture, figures, observing
from ...process.pool import ONE_THREAD
from ...process.tracebacks import error_summary, is_installed, without_our_frames
from ...process.tree import TAG_VARIABLE
from ...store.objects import ObjectStore
from ...store.pickling import dumps
from ...store.values import Loader
from .messages import Displayed, Failed, Invoke, Load, Observed, Printed, Returned, VariableSet
from .stored import StoredArgument, attach
from .transport import dump_returning


def serve(connection: Any) -> None:
    """Returns when the pipe is closed."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setsid()  # An interrupt is for the kernel, which then says what to end.
    observing.install()
    figures.separate_figures()
    server = _Server(connection)
    with capture.capturing(), contextlib.suppress(EOFError, ConnectionError):
        while True:
            server.handle(connection.recv())


class _Channel:
    """The sink and the observer of one call."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._lock, self._pid = connection, threading.RLock(), os.getpid()
        self._cwd, self._reported = os.getcwd(), set[str]()
        self._is_open = True

    def send(self, message: object, *, waits: bool = False) -> None:
        if os.getpid() == self._pid:  # A forked child would write into the middle of our messages.
            with self._lock:
                if self._is_open:
                    self._connection.send(message)
                    if waits:
                        self._connection.recv()

    def close(self) -> None:
        with self._lock:
            self._is_open = False

    def write(self, text: str, stream: str) -> None:
        self.send(Printed(str(text), stream))

    def display(self, bundle: Mapping[str, Any]) -> None:
        self.send(Displayed(dict(bundle)))

    def __getattr__(self, method: str) -> Callable[..., None]:
        if not method.startswith("on_"):
            raise AttributeError(method)
        return functools.partial(self._observe, method)

    def _observe(self, method: str, subject: Any, *rest: Any, **options: Any) -> None:
        if method == "on_program":
            rest = (os.path.abspath(rest[0] or "."),)
        elif not method.startswith("on_variable"):
            subject = subject if os.getcwd() == self._cwd else os.path.abspath(subject)
            if is_installed(subject):
                return
        if (key := repr(message := Observed(method, (subject, *rest), options))) not in self._reported:
            self._reported.add(key)
            self.send(message, waits=True)


class _Server:
    _setting: Load | None = None
    _function: Any = None

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._own_variables = {**ONE_THREAD, TAG_VARIABLE: os.environ[TAG_VARIABLE]}
        self._own_variables["MPLBACKEND"] = "module://tagma_nb.process.headless_backend"
        self._definitions: list[Any] = []
        self._watched: dict[str, Any] = {}

    def handle(self, message: object) -> None:
        if isinstance(message, Load):
            self._connection.send(self._load(message))
        elif isinstance(message, Invoke):
            self._invoke(message)
        else:
            self._function, self._definitions, self._watched = None, [], {}

    def _load(self, load: Load) -> Failed | None:
        earlier, self._setting = self._setting, load._replace(function=b"")
        try:
            if earlier is None or (earlier.run_id, earlier.code_dirs) != (load.run_id, load.code_dirs):
                _forget_modules((*load.code_dirs, *(earlier.code_dirs if earlier else ())))
                self._loader = Loader(ObjectStore(load.workdir, ""), lambda name: None)
            os.environ.clear()
            os.environ.update({**load.environment, **self._own_variables})
            os.chdir(load.cwd)
            sys.path[:] = load.sys_path
            if load.uses_display:
                _start_ipython()
            (self._function, module_globals), self._definitions = pickle.loads(load.function)
            for (module, name), value in module_globals.items():
                setattr(importlib.import_module(module), name, value)
            self._watched, self._is_first_call = _variables_of(self._function, load.watched), True
        except BaseException as error:
            return Failed(f"a worker cannot load its function: {error_summary(error)}. Write `executor: local`")
        return None

    def _invoke(self, message: Invoke) -> None:
        assert self._setting
        os.chdir(self._setting.cwd)
        channel, definitions = _Channel(self._connection), list(self._definitions)
        capture.divert_streams()
        token = capture.current.set(channel)
        try:
            (positional, keywords), received = pickle.loads(message.arguments)
            definitions += received
            value = self._call(positional, keywords, channel)
            reply = _packed(value, definitions, self._changed_globals())
        except _Refusal as refusal:
            reply = [Failed(str(refusal))]
        except BaseException as error:
            reply = [_failure(error, definitions)]
        finally:
            capture.current.reset(token)
            channel.close()
        first, *buffers = reply
        self._connection.send(first)
        for buffer in buffers:
            self._connection.send(bytearray(buffer))

    def _changed_globals(self) -> list[str]:
        for variable in self._watched.values():
            variable.refresh_if_due(is_forced=self._is_first_call)
        self._is_first_call = False
        return [label for label, each in self._watched.items() if each.version != each.first_version]

    def _call(self, positional: list[Any], keywords: dict[str, Any], channel: _Channel) -> Any:
        loaded: list[tuple[StoredArgument, Any]] = []

        def load(argument: Any) -> Any:
            if type(argument) is not StoredArgument:
                return argument
            loaded.append((argument, attach(argument.saved, self._loader).load()))
            return loaded[-1][1]

        call = functools.partial(
            self._function, *map(load, positional), **{name: load(each) for name, each in keywords.items()}
        )
        try:
            with observing.watching_environment(lambda name, text: channel.send(VariableSet(name, text))):
                value = observing.observed(channel, _run, call)
        finally:
            figures.show_open_figures(channel)
        for argument, copy in loaded:
            if argument.if_altered and (value is None or not argument.may_return_it):
                from ..reuse.mutation import is_altered

                if is_altered(copy, argument.saved):
                    raise _Refusal(argument.if_altered)
        return value


class _Refusal(Exception):
    """Fails the task with no traceback."""


def _run(call: Callable[[], Any]) -> Any:
    value = call()
    return asyncio.run(value) if inspect.iscoroutine(value) else value


def _variables_of(function: Any, labels: Sequence[str]) -> dict[str, Any]:
    if not labels:
        return {}
    from ..reuse.reach import ReachIndex

    variables = ReachIndex().reach("", function).variables
    return {label: variables[label] for label in labels if label in variables}


def _packed(value: Any, definitions: list[Any], changed: list[str]) -> list[Any]:
    try:
        pickled = dumps(value)
        own = dump_returning(pickled.definitions, definitions) if pickled.definitions else b""
    except Exception as error:
        raise _Refusal(
            f"its value cannot be pickled, so it cannot leave the worker: {error}. Write `executor: local`"
        ) from None
    return [Returned(pickled.stream, len(pickled.buffers), own, changed), *pickled.buffers]


def _failure(error: BaseException, definitions: list[Any]) -> Failed:
    """Only the run's own process has a notebook's source, so the lines of the traceback are looked up there."""
    trace = traceback.TracebackException.from_exception(without_our_frames(error), lookup_lines=False)
    failed = Failed(error_summary(error))
    for field, part in (("traceback", trace), ("exception", error)):
        with contextlib.suppress(Exception):  # It may hold anything.
            failed = failed._replace(**{field: dump_returning(part, definitions)})  # type: ignore[arg-type]
    return failed


def _forget_modules(folders: tuple[str, ...]) -> None:
    """They may have been edited since the last run."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.startswith(folders) and not is_installed(file):
            del sys.modules[name]
    importlib.invalidate_caches()


@functools.cache
def _start_ipython() -> None:
    """`display()` needs a shell to format its object."""
    shells = importlib.import_module("IPython.core.interactiveshell")
    config = importlib.import_module("traitlets.config").Config({"HistoryManager": {"enabled": False}})
    shells.InteractiveShell.instance(config=config).enable_gui = lambda gui=None: None
