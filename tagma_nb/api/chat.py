"""Continuing an agent's conversation after its task. Each turn is a run of one prompt, with the task's settings."""

import contextvars
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from ..engine.journal.entries import encode
from ..engine.model.events import Conversation
from ..engine.model.state import TaskState
from ..engine.model.status import RunStatus
from ..engine.plan.options import LaunchMode, RunOptions
from ..engine.reuse.hashing import hash_text
from ..engine.run.control import RunControl
from ..plugins import Usage
from ..plugins.registry import CATALOG, get_handler
from ..spec.load import load_spec, written_value
from ..spec.models import Settings
from ..spec.problems import TagmaError
from ..spec.resolved import Spec, Task
from ..store.folders import generate_run_id
from ..store.journal import Journal
from .front_end import hides_copies, in_kernel
from .session import session

_NOT_INHERITED = ("middlewares", "skills", "agent_profile", "cwd")  # The conversation already holds what these gave.
_ATTENDED = LaunchMode()


class _StoredChat(msgspec.Struct):
    turns: list[tuple[str, str]]
    """Without the task's own answer."""
    conversation: Conversation | None
    usage: Usage


class Chat:
    """A conversation. In a notebook it shows as a widget; `send` takes one turn from code."""

    STEP = "main.chat"

    def __init__(
        self,
        spec: Spec,
        task: Task,
        state: TaskState,
        inputs: Mapping[str, Any],
        options: RunOptions,
        *,
        is_stored: bool,
    ) -> None:
        if task.kind != "prompt" or state.item_count is not None:
            raise TagmaError(f"`{state.label}` is not one prompt, so it has no conversation to carry on.")
        answer = state.value if isinstance(state.value, str) else state.normalized_output or ""
        self.title = state.label
        self.turns: list[tuple[str, str]] = [("agent", answer)]
        self.usage = Usage()
        self.mask = state.mask
        self._conversation = state.update.conversation
        self._inputs, self._options = dict(inputs), options
        self._spec = _spec_of_turn(spec, task, state)
        self._on_turn: list[Callable[[], object]] = []
        # A task that is run again has another answer or session, and so starts another chat.
        self._key = (
            (state.owner.run_id, hash_text(state.id, self.mask(answer), state.session_id)) if is_stored else None
        )
        if self._key:
            with Journal(spec.workdir) as journal:
                data = journal.chat(*self._key)
            if data:
                stored = msgspec.json.decode(data, type=_StoredChat)
                self.turns += stored.turns
                self._conversation, self.usage = stored.conversation, stored.usage

    def send(self, message: str) -> str:
        """The agent's answer. Raises TagmaError if it gives none, and the conversation then stays as it was."""
        turn = self.begin(message, LaunchMode(attended=False))
        session.waiter.run_to_end(turn)
        return self.conclude(message, turn)

    def begin(self, message: str, mode: LaunchMode = _ATTENDED) -> RunControl:
        """The run of one turn, ready to start."""
        if not message.strip():
            raise TagmaError("the message is empty.")
        earlier = self._conversation if self._has_session() else None
        if not earlier:
            message = f"[Previous Output]\n{self.transcript()}\n\n[Current Task]\n{message}"
        mode = mode._replace(
            run_id=mode.run_id or generate_run_id().replace("run_", "chat_"),
            is_recorded=False,
            extra_inputs=self._inputs,
            conversations={self.STEP: earlier} if earlier else {},
            model_calls={self.STEP: len(self.turns) // 2 + 1},
        )
        return session.launch(self._spec, self._inputs | {"message": message}, self._options, mode)

    def conclude(self, message: str, turn: RunControl) -> str:
        task = turn.state.tasks[self.STEP]
        self.usage += turn.state.usage
        for request in turn.state.gates.values():
            raise TagmaError(f"this needs a person, so send it in the chat's widget: {request.message}")
        if turn.state.status is not RunStatus.SUCCESS:
            raise TagmaError(task.reason or turn.state.first_cause())
        self._conversation = task.update.conversation
        self.turns += [("you", message), ("agent", task.value)]
        if self._key:
            turns = [(speaker, task.mask(self.mask(text))) for speaker, text in self.turns[1:]]
            with Journal(self._spec.workdir) as journal:
                journal.save_chat(*self._key, encode(_StoredChat(turns, self._conversation, self.usage)))
        for update in self._on_turn:
            update()
        return self.turns[-1][1]

    def transcript(self) -> str:
        return "\n\n".join(f"{who}: {text}" for who, text in self.turns)

    def _has_session(self) -> bool:
        """A driver that keeps its sessions among the logs loses them when those are pruned."""
        if not (self._conversation and self._conversation.session_id):
            return False
        has_session = getattr(get_handler("drivers", self._conversation.driver), "has_session", None)
        return not has_session or has_session(self._conversation.session_id, self._spec.workdir / ".tagma" / "logs")

    def __repr__(self) -> str:
        return self.mask(self.transcript())

    def _ipython_display_(self) -> None:
        """The widget, and after it the text that stands in for it once the notebook is reopened."""
        from IPython.display import DisplayHandle, display

        from ..views.chat import ChatWidget, chat_bundle
        from ..views.page import as_stand_in

        if not in_kernel():
            print(self)
            return
        widget, handle, context = ChatWidget(self), DisplayHandle(), contextvars.copy_context()
        self._on_turn.append(widget.show_turns)
        display(widget.bundle({"text/plain": ""} if hides_copies() else chat_bundle(self)), raw=True)
        if hides_copies():
            handle.display(as_stand_in(chat_bundle(self)), raw=True)
            self._on_turn.append(lambda: context.copy().run(handle.update, as_stand_in(chat_bundle(self)), raw=True))


def _spec_of_turn(spec: Spec, task: Task, state: TaskState) -> Spec:
    settings = {key: written_value(spec, task, key) for key in Settings.model_fields if key not in _NOT_INHERITED}
    own = settings | {
        "id": "chat",
        "prompt": "{{inputs.message}}",
        "timeout": f"{task.config.timeout}s",
        "model": state.update.resolved_model or settings["model"],
        "env": task.settings.env,
        "secrets": task.settings.secrets,
        "cwd": state.update.conversation and state.update.conversation.folder,
        "tools": [each.model_dump(exclude_defaults=True) for each in task.config.tools],
        "questions": task.config.questions,
        "max_turns": task.config.max_turns,
    }
    turn = load_spec({"name": f"chat with {state.label}", "tasks": [own]}, spec.workdir, CATALOG)
    return replace(turn, functions=spec.functions, source=spec.source)
