"""The workdir's pipelines, and the page from which one is started."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import msgspec

from ...approvals import AnswerError, ApprovalRequest, FormField
from ...spec.problems import TagmaError, plural
from ...spec.resolved import Spec
from ...store.detection import is_secret_name
from ...store.masking import masker_of_process
from ...views.cards import FormError, errors_of, parse_answer
from ...views.drawing import draw
from ...views.static import wait_for_layout
from ...views.values import message_html
from ..pipeline_files import SUFFIXES, PipelineFile, pipeline_files, read_pipeline, yaml_inside
from ..workspace import Workspace
from .base import ConsolePage, Fields, Part
from .markup import address_of, box, empty, grid, heading, link, run_table, status, submit

_MOST_RUNS = 8
_NEW_FILE = (
    '<form class="tg-row"><input name="name" placeholder="name.yaml" aria-label="Name of a new file" required>'
    f"{submit('New pipeline', 'new')}</form>"
)


class PipelinesPage(ConsolePage):
    title, section = "Pipelines", "/pipelines"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._files = pipeline_files(self.workdir)

    def parts(self) -> Iterator[Part]:
        latest = {run.name: run.status for run in reversed(self.workspace.runs())}
        rows = [self._row(each, latest) for each in self._files]
        nothing = "No pipeline is here. The console looks for .yaml and .yml files in the workdir and below it."
        yield Part("heading", heading("Pipelines", plural(len(rows), "file"), _NEW_FILE))
        yield Part("files", box("", grid(["File", "Name", "Tasks", "Starts on", "Last run", ""], rows, nothing)))

    def act(self, action: str, fields: Fields) -> str | None:
        name = str(fields.get("name", "")).strip()
        name += "" if name.lower().endswith(SUFFIXES) else SUFFIXES[0]
        if yaml_inside(self.workdir, name).exists():
            raise TagmaError(f"`{name}` exists already. Edit it, or choose another name.")
        return address_of("edit", name)

    def _row(self, found: PipelineFile, latest: Mapping[str, str]) -> list[str]:
        name, spec = link(found.name, address_of("pipelines", found.name)), found.spec
        edit = link("Edit", address_of("edit", found.name))
        if spec is None:
            problems = plural(len(found.error.problems if found.error else ()), "problem")
            return [name, status("failed", f"✗ {problems}"), "", "", "", edit]
        starts = ", ".join(f"`{each.cron or each.file or each.webhook}`" for each in spec.config.start_on)
        last = status(latest[spec.name]) if spec.name in latest else ""
        return [name, escape(spec.name), f"{len(spec.tasks):,}", message_html(starts), last, edit]


class PipelinePage(ConsolePage):
    section = "/pipelines"

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace)
        self._file = read_pipeline(self.workdir, name)
        self.title, spec = name, self._file.spec
        self._form = tuple(_form_of(spec)) if spec else ()
        self._graph = _graph_of(spec) if spec else ""
        self._errors: dict[str, Any] = {}
        self._submissions = 0

    def parts(self) -> Iterator[Part]:
        name, spec, error = self._file
        edit = link("Edit", address_of("edit", name), "tg-button")
        yield Part("heading", heading(spec.name if spec else name, name if spec else "", edit))
        if spec is None:
            problems = message_html(masker_of_process()(str(error)))
            yield Part("problems", f'<div class="tg-cause tg-text" data-look="failed">{problems}</div>')
            return
        fields = msgspec.to_builtins(self._form, enc_hook=str)
        yield Part("form", form={"fields": fields, "serial": self._submissions, **self._errors})
        yield Part("graph", box("", self._graph))
        if runs := [run for run in self.workspace.runs() if run.name == spec.name][:_MOST_RUNS]:
            yield Part("runs", box("Latest runs", run_table(runs, ())))

    def act(self, action: str, fields: Fields) -> str | None:
        self._errors, self._submissions = {}, self._submissions + 1
        # A blank field that is not required is left to the pipeline, which knows its default.
        form = tuple(each for each in self._form if each.required or str(fields["answer"].get(each.name, "")).strip())
        question = ApprovalRequest(task_id="", message="", kind="question", form=form)
        try:
            inputs = parse_answer(question, {"outcome": "approved", "answer": fields["answer"]}) if form else {}
            return address_of("runs", self.workspace.start(self._file.name, inputs))
        except FormError as error:
            self._errors = errors_of(error)
        except TagmaError as error:
            self._errors = errors_of(AnswerError(masker_of_process()(str(error))))
        return None


def _form_of(spec: Spec) -> Iterator[FormField]:
    mask = masker_of_process()
    for name, each in (spec.config.inputs or {}).items():
        default = each.value if each.has("value") else each.default
        kind = each.type or _type_of(default)
        is_secret = each.secret or (is_secret_name(name) and kind in (None, "string"))
        shown = None if is_secret or mask.finds(str(default)) else default
        required = each.required and default is None
        yield FormField(name, kind, each.enum, each.json_schema, each.description, required, shown, is_secret)


def _type_of(default: object) -> Any:
    """An input that declares no type takes that of its default, since all that is typed in a form is text."""
    return {bool: "boolean", int: "number", float: "number", list: "json", dict: "json"}.get(type(default))


def _graph_of(spec: Spec) -> str:
    layout = wait_for_layout(spec)
    if not layout or not layout.done():
        return empty(f"With {len(spec.tasks):,} tasks, it is too large to draw here.")
    if error := layout.exception():
        return empty(str(error))
    return f'<div class="tg-outline">{draw(spec, layout.result())}</div>'
