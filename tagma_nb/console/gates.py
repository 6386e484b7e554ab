"""The console's inbox, in which an answer also resumes a suspended run."""

from ..api.inbox import Inbox
from ..approvals import ApprovalRequest
from ..spec.problems import PipelineError, TagmaError
from ..store.journal import RunRow
from ..views.inbox import InboxWidget
from .hosting import HostedWidget
from .workspace import Workspace


class ResumingInbox(Inbox):
    """Of all runs, or of one."""

    def __init__(self, workspace: Workspace, run_id: str | None = None) -> None:
        self._workspace, self._run_id = workspace, run_id
        self._hosted: HostedWidget | None = None
        self._shown: list[str] = []
        self.refusal = ""
        """Why the last run that was answered could not be resumed."""
        super().__init__(workspace.workdir)

    def refresh(self) -> None:
        super().refresh()
        self[:] = [each for each in self if self._run_id in (None, each.run_id)]

    def cards(self) -> HostedWidget:
        """The widget, which shows the gates as of the last `refresh`."""
        shown, self._shown = self._shown, [each.id for each in self]
        if self._hosted is None or self._hosted.widget.comm is None:
            self._hosted = HostedWidget(lambda: InboxWidget(self))
        elif shown != self._shown:
            self._hosted.receive({"do": "refresh"})
        return self._hosted

    def _what_next(self, run: RunRow, answered: ApprovalRequest) -> str:
        if run.status == "running":
            return super()._what_next(run, answered)
        self.refresh()
        if answered.row_of and any((each.run_id, each.row_of) == (run.id, answered.row_of) for each in self):
            return "The run goes on once the other rows are answered."  # A resume would clear what is typed in them.
        try:
            self._workspace.resume(run.id)
        except TagmaError as error:
            why = " ".join(each.message for each in error.problems) if isinstance(error, PipelineError) else error
            self.refusal = f"The answer is kept, but the run cannot go on from here: {why}"
            return self.refusal
        return "The run is resumed."
