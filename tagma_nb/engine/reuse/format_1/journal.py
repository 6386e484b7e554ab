"""Telling whether code, variables, items and gates are as a journal of format 1 recorded them."""

from collections.abc import Iterable
from typing import Any

from ....store.journal import FORMAT_1_SUBJECT
from ....store.plain import thaw
from ...journal.entries import Signature, StoredValue
from ...values.rendering import is_table
from ..hashing import hash_value
from .digests import code_digest, loose_digest
from .glances import glance


def is_same_function(function: Any, signature: Signature) -> bool:
    return code_digest(function) == signature.code


def is_same_value(value: Any, stored: StoredValue) -> bool:
    if stored.frozen is not None:
        return hash_value(value).hash == hash_value(thaw(stored.frozen)).hash
    return stored.glance is None or stored.glance == (code_digest(value) if callable(value) else glance(value))


def elements_of(items: Iterable[Any]) -> str:
    return "".join(f"{glance(item)};" for item in items)


def gate_subject(values: Iterable[Any]) -> str:
    data = [value for value in values if is_table(value) or isinstance(value, str | list | tuple | dict)]
    return FORMAT_1_SUBJECT + (loose_digest(data) if data else "")
