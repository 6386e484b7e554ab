"""Tracebacks that show the user's code and hide library frames."""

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


def without_our_frames(error: BaseException) -> BaseException:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("tagma_nb."):
        frames = frames.tb_next
    return error.with_traceback(frames)


def error_summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def user_traceback(error: BaseException | traceback.TracebackException) -> str:
    """Format only the user's frames, with the notebook's names for cells. If there are none, format all frames."""
    whole = traceback.TracebackException.from_exception(error) if isinstance(error, BaseException) else error
    if any(map(_is_user_frame, whole.stack)):
        _keep_user_frames(whole)
    return "".join(whole.format())


def _keep_user_frames(part: traceback.TracebackException) -> None:
    name_of = getattr(getattr(ipython(), "compile", None), "format_code_name", lambda file: None)
    part.stack[:] = filter(_is_user_frame, part.stack)
    for frame in part.stack:
        if frame.line and (named := name_of(frame.filename)):
            frame.filename = " ".join(named)
    for link in ("__cause__", "__context__"):
        earlier = getattr(part, link)
        if earlier and any(map(_is_user_frame, earlier.stack)):
            _keep_user_frames(earlier)
        else:
            setattr(part, link, None)


def _is_user_frame(frame: traceback.FrameSummary) -> bool:
    return not is_installed(frame.filename) and not frame.filename.endswith((".pyx", ".pxi"))
