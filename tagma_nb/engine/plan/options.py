"""What a caller and a front end may decide about a run."""

import sys
from collections.abc import Container, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict

from ...approvals import ApprovalGateway
from ...plugins.shared import SharedResources
from ..model.events import Conversation, Listener


class RunOptions(TypedDict, total=False):
    """The keyword arguments that start a run."""

    namespace: Mapping[str, Any] | None
    """Where variables and functions are found. By default the notebook's, or the main script's."""
    on_event: Listener | None
    approve: str | Iterable[str] | Literal[True] | None
    """Tasks whose gates are approved in advance; True for all."""
    answers: Mapping[str, Any] | None
    """Answers in advance, by `ask` task."""
    gateway: ApprovalGateway | None
    max_log_runs: int
    only: str | Iterable[str] | None
    """Run just these tasks, and what they need."""
    overrides: Mapping[str, Any] | None
    """Values by task. Those tasks do not run, and nor do the tasks that only they need."""
    label: str | None
    """A name for the run. The values of a labelled run are never pruned."""
    record: bool
    """False leaves no history, logs or values, and uses no cache."""
    cache: bool
    """False neither reads nor writes the cache."""
    step: bool
    """Hold each task until `Run.step` lets it go."""


class LaunchMode(NamedTuple):
    """What a front end decides about a run."""

    run_id: str | None = None
    """By default a new one is made up. A resumed run keeps its own."""
    own_thread: bool = True
    attended: bool = True
    """If not, the run is suspended once all that is left waits for a person."""
    cell: str | None = None
    """The key of the notebook cell that holds the pipeline."""
    is_recorded: bool = True
    is_trial: bool = False
    """It is part of an eval, so it uses no cache sends no message, and runs no tool that needs approval."""
    mocks: Mapping[str, Any] = {}
    """In an eval, what tools give in place of running: a value, or a function of the call's arguments."""
    needs_cost: bool = False
    """The caller keeps a budget of its own."""
    extra_inputs: Container[str] = ()
    """The inputs that may go unread, such as the fields of a webhook's body."""
    replaces_inputs: bool = False
    """In a resume, the inputs that are given are all of them, as on a cell's first line."""
    shared: SharedResources | None = None
    """Resources that outlive the run. The front end closes them."""
    conversations: Mapping[str, Conversation] = {}
    """For a chat, the session that each prompt continues."""
    model_calls: Mapping[str, int] = {}
    """For a chat, how many calls each prompt has made before."""


def namespace_of(options: RunOptions) -> Mapping[str, Any]:
    namespace = options.get("namespace")
    return vars(sys.modules["__main__"]) if namespace is None else namespace
