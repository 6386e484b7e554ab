"""Which page an address leads to."""

from urllib.parse import parse_qsl, unquote

from ..spec.problems import TagmaError
from .pages.base import ConsolePage
from .pages.editing import EditPage
from .pages.evals import EvalPage, EvalsPage
from .pages.memories import MemoriesPage, MemoryPage
from .pages.overview import InboxPage, OverviewPage
from .pages.pipelines import PipelinePage, PipelinesPage
from .pages.run import ComparisonPage, RunPage
from .pages.runs import RunsPage
from .workspace import Workspace


def open_page(workspace: Workspace, address: str) -> ConsolePage:
    """Raises TagmaError."""
    path, _, query_text = address.partition("?")
    query = dict(parse_qsl(query_text))
    match [unquote(each) for each in path.split("/") if each]:
        case []:
            return OverviewPage(workspace)
        case ["inbox"]:
            return InboxPage(workspace)
        case ["runs"]:
            return RunsPage(workspace, query)
        case ["runs", run]:
            return RunPage(workspace, run)
        case ["compare", before, after]:
            return ComparisonPage(workspace, before, after)
        case ["pipelines"]:
            return PipelinesPage(workspace)
        case ["pipelines", *file]:
            return PipelinePage(workspace, "/".join(file))
        case ["edit", *file]:
            return EditPage(workspace, "/".join(file))
        case ["evals"]:
            return EvalsPage(workspace)
        case ["evals", report]:
            return EvalPage(workspace, report, query.get("against", ""))
        case ["memories"]:
            return MemoriesPage(workspace)
        case ["memories", memory]:
            return MemoryPage(workspace, memory)
    raise TagmaError(f"There is no page at `{path}`.")
