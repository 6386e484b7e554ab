"""Playing a lesson from top to bottom in a real kernel, as a learner who approves everything.

`python -m tests.support.lessons [FILE ...]` saves the outputs into the notebooks.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

from .kernel import WIDGET, running_kernel

FOLDER = Path(__file__).parents[2] / "notebooks"
LESSONS = sorted(FOLDER.glob("*.ipynb"))


def play(lesson, folder):
    shutil.copytree(FOLDER, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("out", ".tagma"))
    notebook = nbformat.read(lesson, as_version=4)
    with running_kernel(folder, load=False, env={"LOGNAME": "learner"}) as kernel:
        for count, cell in enumerate((each for each in notebook.cells if each.cell_type == "code"), 1):
            sent = kernel.send(cell.source)
            kernel.until(lambda sent=sent: _answer_cards(kernel, sent) or sent in kernel.replies)
            reply = kernel.finish(sent)
            assert reply["status"] == "ok", (cell.source, reply)
            cell.execution_count, cell.outputs = count, _outputs(kernel, sent, count)
    return notebook


def _answer_cards(kernel, cell):
    for widget in (
        each["data"][WIDGET]["model_id"] for each in kernel.of(cell, "display_data") if WIDGET in each["data"]
    ):
        last = next((frame for frame in reversed(kernel.frames(widget)) if "gates" in frame), {})
        for card in last.get("gates", {}).get("cards", ()):
            answer = {field["name"]: str(field.get("default", (field.get("enum") or [1])[0])) for field in card["form"]}
            kernel.tell(widget, do="decide", id=card["id"], outcome="approved", answer=answer or "Yes")
        if last.get("head", {}).get("ready"):
            kernel.tell(widget, do="step", task=None)


def _outputs(kernel, cell, count):
    outputs, by_display_id = [], {}
    for message in (each for each in kernel.messages if each["parent_header"].get("msg_id") == cell):
        display_id = message["content"].get("transient", {}).get("display_id")
        if message["msg_type"] == "update_display_data":
            by_display_id[display_id].data = message["content"]["data"]
        elif message["msg_type"] in ("stream", "display_data", "execute_result"):
            outputs.append(by_display_id.setdefault(display_id or object(), nbformat.v4.output_from_msg(message)))
    for output in outputs:
        output.get("data", {}).pop(WIDGET, None)
        if "execution_count" in output:
            output.execution_count = count
    return outputs


if __name__ == "__main__":
    for lesson in map(Path, sys.argv[1:] or LESSONS):
        with tempfile.TemporaryDirectory() as scratch:
            nbformat.write(play(lesson, Path(scratch)), lesson)
