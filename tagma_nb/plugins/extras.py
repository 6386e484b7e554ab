"""The optional libraries."""

import importlib


def lacking_extra(extra: str, *modules: str) -> str | None:
    """How to install the extra, if it is missing. If not, it is now imported, and will not hold up a running loop."""
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError:
        return f'this needs the `{extra}` extra. In your clone of tagma_nb, run `pip install ".[{extra}]"`.'
    return None
