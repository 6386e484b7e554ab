"""Taking secrets out of a run's folder. Programs write their output straight to its files, unmasked."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from .masking import Masker
from .objects import read_chunks
from .streams import Stream


def scrub_folder(folder: Path, mask: Masker, streams: Iterable[Stream], *, skips_stored: bool) -> None:
    """Overwrite each secret with as many asterisks. The `streams`, which are in memory, still read as they did.

    A file that is linked into the store has been searched already, for the secrets that were known then.
    """
    by_path = defaultdict(list)
    for stream in streams:
        by_path[stream.path].append(stream)
    with contextlib.suppress(FileNotFoundError):
        for entry in list(os.scandir(folder)):
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                is_due = (
                    status.st_size
                    and entry.is_file(follow_symlinks=False)
                    and not (skips_stored and status.st_nlink > 1)
                )
                if is_due and mask.finds_in_chunks(read_chunks(entry.path)):
                    _scrub_file(entry.path, mask, by_path[entry.path])


def _scrub_file(path: str, mask: Masker, streams: list[Stream]) -> None:
    with open(path, "r+b") as file:
        places = mask.places_in_file(file)
        for stream in streams if places else ():
            stream.concealed = places
        for offset, secret in places.items():
            file.seek(offset)
            file.write(b"*" * len(secret))
