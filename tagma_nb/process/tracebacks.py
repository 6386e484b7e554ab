"""Telling the user's code from libraries', and a traceback that shows theirs."""

import functools
import os
import site
import sysconfig
import traceback

from .capture import ipython


def is_installed(file: str) -> bool:
    return file.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    return "<frozen", ours, sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()


def users_traceback(error: BaseException) -> str:
    """The frames in the user's code, with cells called as the notebook calls them; or all, if there is none."""
    whole = traceback.TracebackException.from_exception(error)
    if any(map(_is_users, whole.stack)):
        _narrow(whole)
    return "".join(whole.format())


def _narrow(part: traceback.TracebackException) -> None:
    name_of = getattr(getattr(ipython(), "compile", None), "format_code_name", lambda file: None)
    part.stack[:] = filter(_is_users, part.stack)
    for frame in part.stack:
        if frame.line and (named := name_of(frame.filename)):
            frame.filename = " ".join(named)
    for link in ("__cause__", "__context__"):
        earlier = getattr(part, link)
        if earlier and any(map(_is_users, earlier.stack)):
            _narrow(earlier)
        else:
            setattr(part, link, None)


def _is_users(frame: traceback.FrameSummary) -> bool:
    return not is_installed(frame.filename) and not frame.filename.endswith((".pyx", ".pxi"))
