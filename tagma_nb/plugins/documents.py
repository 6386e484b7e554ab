"""The text of a PDF, Word, PowerPoint or Excel file."""

import contextlib
import re
import threading
from pathlib import Path

from .extras import missing_extra

_OFFICE = (".doc", ".docx", ".ppt", ".pptx", ".xls", ".xlsx", ".xlsm", ".odt", ".odp", ".ods", ".rtf", ".epub")
_ENCRYPTED = "is encrypted. Save a copy without its password"
_LINE_END_HYPHEN = "\ufffe"
_TEX_LIGATURES = {"\x1b": "ff", "\x1c": "fi", "\x1d": "fl", "\x1e": "ffi", "\x1f": "ffl"}
"""Their codes in TeX's T1 encoding. Its bitmap fonts do not say which letters these stand for."""

_pdfium_lock = threading.Lock()
"""PDFium is not thread-safe."""


class Unreadable(Exception):
    """The message reads on from the file's name."""


def is_document(name: str) -> bool:
    return name.lower().endswith((".pdf", *_OFFICE))


def missing_reader(name: str) -> str | None:
    return missing_extra("documents", "pypdfium2" if name.lower().endswith(".pdf") else "anydoc")


def read_document(path: Path) -> str:
    """Raises Unreadable."""
    if problem := missing_reader(path.name):
        raise Unreadable(f"cannot be read: {problem}")
    text = _read_pdf(path) if path.suffix.lower() == ".pdf" else _read_office(path)
    if not text.strip():
        raise Unreadable("has no text")
    return text


def _read_pdf(path: Path) -> str:
    import pypdfium2
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_PAGEOBJ_IMAGE

    texts, scanned = [], []
    try:
        with _pdfium_lock, contextlib.closing(pypdfium2.PdfDocument(path)) as document:
            for number, page in enumerate(document, 1):
                with contextlib.closing(page):
                    texts.append(page.get_textpage().get_text_range())
                    if not texts[-1].strip() and any(page.get_objects([FPDF_PAGEOBJ_IMAGE])):
                        scanned.append(str(number))
    except pypdfium2.PdfiumError as error:
        raise Unreadable(_ENCRYPTED if error.err_code == FPDF_ERR_PASSWORD else f"cannot be read: {error}") from None
    if scanned:
        pages = f"{'pages' if len(scanned) > 1 else 'page'} {', '.join(scanned[:10])}"
        raise Unreadable(f"is a scan with no text on {pages}. Put it through OCR")
    text = "\n\n".join(texts).replace("\r\n", "\n").replace(_LINE_END_HYPHEN, "-\n")
    return re.sub(r"[\x1b-\x1f](?=[a-z])|(?<=[A-Za-z])[\x1b-\x1f]", lambda match: _TEX_LIGATURES[match[0]], text)


def _read_office(path: Path) -> str:
    import anydoc

    try:
        return str(anydoc.to_markdown(path))  # It goes to the network only if asked for OCR.
    except anydoc.EncryptedError:
        raise Unreadable(_ENCRYPTED) from None
    except anydoc.ConvertError as error:
        raise Unreadable(f"cannot be read: {error}") from None
