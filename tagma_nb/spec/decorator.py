"""The `@task` decorator."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

_KEYS = "__tagma_task__"


@overload
def task(function: F, /) -> F: ...
@overload
def task(**keys: Any) -> Callable[[F], F]: ...
def task(function: F | None = None, /, **keys: Any) -> F | Callable[[F], F]:
    """Give a function the keys of its task, as in `@task(cache=True, outputs=["a", "b"])`. It stays as it was."""

    def decorate(function: F) -> F:
        if not callable(function):
            raise TypeError(f"`@task` takes keys by name, as in `@task(id={function!r})`.")
        setattr(function, _KEYS, {**keys_of(function), **keys})
        return function

    return decorate if function is None else decorate(function)


def keys_of(function: object) -> Mapping[str, Any]:
    keys = getattr(function, _KEYS, None)
    return keys if isinstance(keys, dict) else {}
