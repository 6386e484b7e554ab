"""Functions, classes and modules inside values.

Pickle stores these by name, which fails for a notebook's own in a new kernel and for a lambda anywhere. So they are
kept in a table beside each value: by name, and with their code for when the name is not defined.
"""

import functools
import io
import pickle
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from ..process.tracebacks import is_installed

_IS_HEAP_TYPE = 1 << 9


def is_user_module(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    location = vars(module).get("__file__") or next(iter(vars(module).get("__path__") or ()), None)
    return location is not None and not is_installed(location)


def is_definition(value: object) -> bool:
    """Whether it is code that is not simply a public name of an installed library."""
    if isinstance(value, ModuleType):
        return True
    if not isinstance(value, FunctionType | type | functools._lru_cache_wrapper):
        return False
    if isinstance(value, type) and not value.__flags__ & _IS_HEAP_TYPE:
        return False
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    return (
        module is None or is_user_module(module) or _find(vars(module), getattr(value, "__qualname__", "")) is not value
    )


def name_of(definition: Any, namespace: Mapping[str, Any]) -> str | None:
    """`module:name`, or `:name` in the notebook; None if no name leads to it."""
    if isinstance(definition, ModuleType):
        return f"{definition.__name__}:" if sys.modules.get(definition.__name__) is definition else None
    name, module = getattr(definition, "__qualname__", ""), sys.modules.get(getattr(definition, "__module__", ""))
    if module and module.__name__ != "__main__" and _find(vars(module), name) is definition:
        return f"{module.__name__}:{name}"
    return f":{name}" if _in_notebook(name, namespace) is definition else None


def find_by_name(name: str, namespace: Mapping[str, Any], import_module: Callable[[str], ModuleType]) -> Any:
    """None if it is not defined here."""
    module, _, path = name.partition(":")
    if not module:
        found = _in_notebook(path, namespace)
        return found if is_definition(found) else None
    try:
        return _find(vars(import_module(module)), path) if path else import_module(module)
    except ImportError:
        return None


def dump_code(definition: Any, namespace: Mapping[str, Any]) -> bytes:
    """The definition by value.

    The notebook's other classes go in by name too. Loading one by value in the process that has it would overwrite
    the methods of the live class.
    """
    import cloudpickle  # Few runs need it, and every command would wait for it.

    active: set[int] = set()

    def dump(root: Any) -> bytes:
        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: Any) -> Any:
                is_other_class = isinstance(value, type) and id(value) not in active and is_definition(value)
                name = name_of(value, namespace) if is_other_class else None
                return (name, dump(value)) if name and name.startswith(":") else None

        active.add(id(root))
        Pickler(file := io.BytesIO(), 5).dump(root)
        active.discard(id(root))
        return file.getvalue()

    return dump(definition)


def load_code(data: bytes, find: Callable[[str], Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return find(reference[0]) or load_code(reference[1], find)

    return Unpickler(io.BytesIO(data)).load()


def _in_notebook(path: str, namespace: Mapping[str, Any]) -> Any:
    found = _find(namespace, path)
    return found if is_definition(found) else _find(vars(sys.modules["__main__"]), path)


def _find(names: Mapping[str, Any], path: str) -> Any:
    first, *rest = path.split(".")
    return functools.reduce(lambda holder, name: getattr(holder, name, None), rest, names.get(first))
