"""A pipeline's file in the editor."""

from collections.abc import Iterator

from ...editor import Editor
from ...spec.problems import TagmaError
from ...views.editor import EditorWidget
from ..hosting import HostedWidget
from ..pipeline_files import yaml_inside
from ..workspace import Workspace
from .base import ConsolePage, Fields, Part
from .markup import address_of, heading, link, submit


class EditPage(ConsolePage):
    section = "/pipelines"

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__(workspace)
        self.title, self._name, self._file = f"Edit {name}", name, yaml_inside(self.workdir, name)
        if not self._file.parent.is_dir():
            raise TagmaError(f"`{name}` cannot be made, because its folder does not exist.")
        draft = workspace.drafts.pop(self._file, None)
        # Without a namespace, the editor imports nothing from the workdir.
        self._editor = draft or Editor.of_file(self._file, self.workdir)
        self._hosted = HostedWidget(lambda: EditorWidget(self._editor))
        self._is_discarded = False

    def parts(self) -> Iterator[Part]:
        note, buttons = "", ""
        if self._editor.text != self._editor.saved_text:
            note = "The changes are not in the file until you apply them."
            buttons = f"<form>{submit('Discard the changes', 'discard')}</form>"
        elif self._file.exists():
            buttons = link("Start a run…", address_of("pipelines", self._name), "tg-button")
        yield Part("heading", heading("Edit a pipeline", note, buttons))
        yield Part.of(self._hosted)

    def act(self, action: str, fields: Fields) -> str | None:
        self._is_discarded = True
        return self.address

    def close(self) -> None:
        """A click on a tab must not lose the work."""
        if self._editor.text != self._editor.saved_text and not self._is_discarded:
            self.workspace.drafts[self._file] = self._editor
