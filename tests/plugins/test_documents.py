import io
import shutil
from pathlib import Path

import docx
import fpdf
import openpyxl
import pptx
import pytest
from PIL import Image


def pdf(path, *, scan=False, password=None):
    document = fpdf.FPDF()
    if password:
        document.set_encryption(password, password)
    document.set_font("helvetica")
    document.add_page()
    document.multi_cell(0, text="Gentoo penguins are the heaviest of the three. " * 9)
    if scan:
        document.add_page()
        Image.effect_noise((800, 1100), 60).save(picture := io.BytesIO(), "PNG")
        document.image(picture, 0, 0, 210, 297)
    document.output(path)


def word(path):
    document = docx.Document()
    document.add_heading("Gentoo penguins", 1)
    document.save(path)


def slides(path):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Gentoo penguins"
    deck.save(path)


def sheet(path):
    book = openpyxl.Workbook()
    book.active.append(["bird", "mass"])
    book.active.append(["Gentoo penguins", 5076])
    book.save(path)


@pytest.fixture
def read(run):
    def read(name, **options):
        context = {"type": "static_context", "file": name, **options}
        return run({"tasks": [{"id": "a", "prompt": "Go", "driver": "scripted", "middlewares": context}]})["a"]

    return read


@pytest.mark.parametrize(
    ("name", "make", "markdown"),
    [
        ("a.PDF", pdf, "Gentoo penguins are"),
        ("a.docx", word, "# Gentoo penguins"),
        ("a.pptx", slides, "Gentoo penguins"),
        ("a.xlsx", sheet, "| Gentoo penguins | 5076 |"),
    ],
)
def test_a_document_is_read_as_markdown_and_never_in_part(read, tmp_path, name, make, markdown):
    make(tmp_path / name)
    assert markdown in read(name).value
    assert "`max_chars`" in read(name, max_chars=5).reason


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda path: pdf(path, scan=True), "a scan with no text on page 2"),
        (lambda path: pdf(path, password="x"), "is encrypted"),
        (lambda path: path.write_bytes(b"%PDF-1.4 and no more"), "cannot be read"),
    ],
)
def test_what_cannot_be_read_whole_says_why(read, tmp_path, make, why):
    make(tmp_path / "a.pdf")
    assert why in read("a.pdf").reason


@pytest.mark.parametrize("name", ["latex.pdf", "latex-t1.pdf"])
def test_the_ligatures_of_a_latex_paper_are_read_as_their_letters(read, tmp_path, name):
    """Both are from pdfLaTeX, without a Unicode map. The second has the bitmap fonts of the T1 encoding."""
    shutil.copy(Path(__file__).parent / "samples" / name, tmp_path)
    assert "The Official form was filled with fluffy stuff" in " ".join(read(name).value.split())
