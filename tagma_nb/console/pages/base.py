"""What all pages have in common."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...spec.problems import TagmaError
from ..hosting import HostedWidget
from ..workspace import Workspace

Fields = Mapping[str, Any]


class Part(NamedTuple):
    """It has HTML, a widget or a form. The browser leaves it alone until that changes."""

    id: str
    html: str = ""
    widget: HostedWidget | None = None
    form: Mapping[str, Any] | None = None
    css_class: str = ""

    @classmethod
    def of(cls, widget: HostedWidget, css_class: str = "") -> "Part":
        return cls(widget.comm_id, widget=widget, css_class=css_class)

    def frame(self) -> dict[str, Any]:
        content = {"widget": True} if self.widget else {"form": self.form} if self.form else {"html": self.html}
        return {"id": self.id, "css_class": self.css_class, **content}


class ConsolePage:
    """Showing a page runs none of the workdir's code. Only an action may."""

    title = "Not found"
    section = ""
    """The address of the tab that it is under."""
    address = "/"
    notice = ""
    """What went wrong, as one of our messages."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.workdir = workspace, workspace.workdir

    def parts(self) -> Iterable[Part]:
        """As the page now is. This is called a few times a second."""
        return ()

    def act(self, action: str, fields: Fields) -> str | None:
        """Carries out what a form asks for. Returns the address to go to, if any. Raises TagmaError."""
        raise TagmaError(f"This page has no action `{action}`.")

    def close(self) -> None:
        """The visitor has left it."""
