"""Continuing an agent's conversation after its task. Each turn is a run of one prompt, with the task's settings."""

from typing import Any

from ..engine.model.state import TaskState
from ..engine.model.status import RunStatus
from ..engine.plan.options import LaunchMode
from ..engine.run.control import RunControl
from ..plugins import Usage
from ..plugins.registry import CATALOG
from ..spec.load import load_spec, written_value
from ..spec.models import Settings
from ..spec.problems import TagmaError
from ..spec.resolved import Spec, Task
from ..store.folders import generate_run_id
from .session import session

_NOT_INHERITED = ("middlewares", "skills", "agent_profile", "cwd")  # The conversation already holds what these gave.


class Chat:
    """A conversation. In a notebook it shows as a widget; `send` takes one turn from code."""

    STEP = "main.chat"

    def __init__(self, spec: Spec, task: Task, state: TaskState, inputs: dict[str, Any]) -> None:
        if task.kind != "prompt" or state.item_count is not None:
            raise TagmaError(f"`{state.label}` is not one prompt, so it has no conversation to carry on.")
        self.title = state.label
        self.turns: list[tuple[str, str]] = [("agent", state.value)]
        self.usage = Usage()
        self.mask = state.mask
        self._conversation = state.update.conversation
        self._inputs = inputs
        settings = {key: written_value(spec, task, key) for key in Settings.model_fields if key not in _NOT_INHERITED}
        own = {"id": "chat", "prompt": "{{inputs.message}}", "timeout": f"{task.config.timeout}s", **settings}
        own |= {
            "env": task.settings.env,
            "secrets": task.settings.secrets,
            "cwd": self._conversation and self._conversation.folder,
        }
        self._spec = load_spec({"name": f"chat with {self.title}", "tasks": [own]}, spec.workdir, CATALOG)

    def send(self, message: str) -> str:
        """The agent's answer. Raises TagmaError if it gives none, and the conversation then stays as it was."""
        turn = self.begin(message)
        session.waiter.run_to_end(turn)
        return self.conclude(message, turn)

    def begin(self, message: str) -> RunControl:
        """The run of one turn, ready to start."""
        if not message.strip():
            raise TagmaError("the message is empty.")
        if not (self._conversation and self._conversation.session_id):
            so_far = "\n\n".join(f"{who}: {text}" for who, text in self.turns)
            message = f"[Previous Output]\n{so_far}\n\n[Current Task]\n{message}"
        mode = LaunchMode(
            run_id=generate_run_id().replace("run_", "chat_"),
            is_recorded=False,
            extra_inputs=self._inputs,
            conversations={self.STEP: self._conversation} if self._conversation else {},
            model_calls={self.STEP: len(self.turns) // 2 + 1},
        )
        return session.launch(self._spec, self._inputs | {"message": message}, {}, mode)

    def conclude(self, message: str, turn: RunControl) -> str:
        task = turn.state.tasks[self.STEP]
        self.usage += turn.state.usage
        if turn.state.status is not RunStatus.SUCCESS:
            raise TagmaError(task.reason or turn.state.first_cause())
        self._conversation = task.update.conversation
        self.turns += [("you", message), ("agent", task.value)]
        return self.turns[-1][1]

    def __repr__(self) -> str:
        return self.mask("\n\n".join(f"{who}: {text}" for who, text in self.turns))

    def _repr_mimebundle_(self, **_: object) -> Any:
        from ..views.chat import ChatWidget

        return ChatWidget(self).bundle({"text/plain": repr(self)})
