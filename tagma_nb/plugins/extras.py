"""The optional libraries."""

import importlib


def missing_extra(extra: str, *modules: str) -> str | None:
    """Returns install instructions if the extra is missing. Imports it now, so that it cannot stall a loop later."""
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError:
        return f'this needs the `{extra}` extra. In your clone of tagma_nb, run `pip install ".[{extra}]"`.'
    return None
