"""The texts inside a value that may name files."""

import os
import pickletools
import re
import sys
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from ..values.rendering import is_table

_MAX_PATH_LENGTH = 1024
_MAX_PATHS_IN_COLUMN = 2000


def could_be_path(text: str) -> bool:
    return 0 < len(text) <= _MAX_PATH_LENGTH and text.isprintable()


def looks_like_path(text: str) -> bool:
    return could_be_path(text) and bool(re.search(r"\w\.[A-Za-z]\w{0,7}$|^\S*[/\\]\S*$", text)) and "://" not in text


def paths_in_stream(stream: bytes) -> list[str]:
    return [
        text
        for _, text, _ in pickletools.genops(stream)
        if type(text) is str and text not in sys.modules and looks_like_path(text)
    ]


def paths_among(members: Iterable[Any], kinds: set[type]) -> list[str]:
    if not any(kind is str or issubclass(kind, PurePath) for kind in kinds):
        return []
    texts = (str(each) for each in members if type(each) is str or isinstance(each, PurePath))
    return [text for text in texts if "." in text and looks_like_path(text)]


def paths_in_table(table: Any) -> list[str]:
    """The columns that begin with the name of a file. A long one counts by its folders."""
    if not (is_table(table) and type(table).__module__.startswith(("pandas", "polars"))):
        return []
    head = table.head(1)
    head = head.to_frame() if len(head.shape) == 1 else head
    is_pandas, paths = hasattr(head, "itertuples"), list[str]()
    for index, first in enumerate(next(head.itertuples(index=False, name=None) if is_pandas else head.iter_rows(), ())):
        if isinstance(first, str | PurePath) and looks_like_path(str(first)) and os.path.isfile(first):
            column = table if len(table.shape) == 1 else table.iloc[:, index] if is_pandas else table[:, index]
            texts = list(map(str, column.to_list()))
            paths += texts if len(texts) <= _MAX_PATHS_IN_COLUMN else sorted({os.path.dirname(each) for each in texts})
    return paths
