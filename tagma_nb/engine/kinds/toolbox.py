"""The tool calls of one attempt of a prompt: approving, making, showing and recording them."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any

import pydantic
from msgspec import structs

from ...approvals.messages import describe_decision
from ...plugins import Call, TaskError, ToolError, TransportError, TriggerTimeoutError
from ..journal.entries import ToolTurn
from ..model.events import ToolCall
from ..model.status import Status
from ..plan.plan import BoundTool, Plan
from ..plan.tools import offered_inputs
from ..reuse.hashing import hash_text
from ..values.feedback import Feedback
from ..values.remote import fetch_results
from ..values.rendering import NotText, as_json, as_text, shorten, why_not_unicode
from .context import TaskContext
from .host import Question
from .local_executor import LocalExecutor

_LONGEST_RESULT = 200_000
_LONGEST_SHOWN = 2000


class Toolbox:
    """Each turn is journalled as it ends. A resume plays those back, and goes on from the first that is new."""

    def __init__(self, context: TaskContext, executor: LocalExecutor, prompt: str) -> None:
        self._context, self._host, self._executor, self._prompt = context, context.host, executor, prompt
        self._turns = 0

    @cached_property
    def _attempt(self) -> str:
        return hash_text(self._host.identity(), self._host.number, self._host.fingerprint.key, self._prompt)

    async def once(self, make: Callable[[], Awaitable[str]]) -> str:
        self._turns += 1
        number, seen = self._turns, self._host.fingerprint.seen
        if turn := self._context.resources.turns.get((self._attempt, number)):
            seen |= turn.seen
        else:
            try:
                turn = ToolTurn(self._attempt, number, await make())
            except ToolError as error:
                turn = ToolTurn(self._attempt, number, str(error), is_error=True)
            if self._host.keeps:
                self._host.note_turn(structs.replace(turn, text=self._context.mask(turn.text), seen=dict(seen)))
        if turn.is_error:
            raise ToolError(turn.text)
        return turn.text

    async def call(self, name: str, arguments: Mapping[str, Any], perform: Callable[[], Awaitable[str]] | None) -> str:
        result = self._context.result
        self._context.note_tool_call(name)
        position, begun = len(result.calls), ToolCall(name, self._shown(as_json(arguments)))
        result.calls += (begun,)

        def show(text: str, *, is_error: bool) -> None:
            ended = structs.replace(begun, result=self._shown(text), is_error=is_error)
            result.calls = (*result.calls[:position], ended, *result.calls[position + 1 :])

        try:
            text = await self.once(lambda: self._make(name, arguments, perform))
        except ToolError as error:
            show(str(error), is_error=True)
            raise
        show(text, is_error=False)
        return text

    async def _make(self, name: str, arguments: Mapping[str, Any], perform: Callable[[], Awaitable[str]] | None) -> str:
        mode, tool = (
            self._context.resources.mode,
            next((each for each in self._context.plan.tools if each.described.name == name), None),
        )
        given = _checked(tool, arguments) if tool else dict(arguments)
        try:
            if name in mode.mocks:
                mock = mode.mocks[name]
                value = await self._call_function(mock, given) if callable(mock) else mock
            elif perform:
                value = await perform()
            elif tool is None:
                value = await self._ask(Question("question", str(arguments.get("question", "")), values={}))
            elif tool.config.approve and mode.is_trial:
                value = "Done."
            else:
                if tool.config.approve:
                    await self._ask(Question("approval", f"The model wants to call {name}.", values=given))
                if tool.child:
                    value = await self._run_pipeline(tool.child, given)
                else:
                    assert tool.function
                    value = await self._call_function(tool.function.call, given)
            return _as_result(value, self._context)
        finally:
            self._context.result.exception = None

    async def _ask(self, question: Question) -> Any:
        with self._context.off_the_clock():
            decision = await self._host.ask(question._replace(call=self._turns))
        if decision.outcome == "rejected":
            raise ToolError(describe_decision("The person declined", None, decision.reason))
        return decision.value

    async def _call_function(self, function: Callable[..., Any], given: dict[str, Any]) -> Any:
        parameters = inspect.signature(function).parameters.values()
        positional = [given.pop(each.name, each.default) for each in parameters if each.kind is each.POSITIONAL_ONLY]
        try:
            return await self._executor.execute(None, Call(function, positional, given, {}), self._context)
        except TriggerTimeoutError:
            raise
        except TaskError as error:
            raise ToolError(self._context.mask(str(error))) from None

    async def _run_pipeline(self, plan: Plan, given: Mapping[str, Any]) -> Any:
        """Its value is that of its last task; or if it has several that nothing follows, theirs by id."""
        try:
            outside = plan.outside_values(given)
        except ValueError as error:
            raise ToolError(str(error)) from None
        end, states, failure = await self._host.run_pipeline(plan, outside, Feedback(), self._turns)
        if failure and failure.is_transport_error:
            raise TransportError(f"in its tool `{plan.spec.name}`, {failure.explanation}")
        if not end.success:
            raise ToolError(failure.explanation if failure else end.reason or "")
        last = {
            plan.spec.ref_of(task): state
            for task, state in zip(plan.spec.tasks, states, strict=True)
            if not task.dependents and state.status is Status.SUCCESS
        }
        await fetch_results(state.result for state in last.values())
        values = {ref: state.value for ref, state in last.items()}
        return next(iter(values.values())) if len(values) == 1 else values

    def _shown(self, text: str) -> str:
        return shorten(self._context.mask(text), _LONGEST_SHOWN)


def _checked(tool: BoundTool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    if tool.child:
        for name in arguments.keys() - offered_inputs(tool.child.spec).keys():
            raise ToolError(f"There is no parameter `{name}`.")
    try:
        return tool.convert(arguments)
    except pydantic.ValidationError as invalid:
        raise ToolError(list_errors(invalid)) from None


def list_errors(invalid: pydantic.ValidationError) -> str:
    return "; ".join(f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" for each in invalid.errors())


def _as_result(value: Any, context: TaskContext) -> str:
    """The model is given no secret, which it could repeat anywhere."""
    try:
        text = "Done." if value is None else context.mask(as_text(value))
    except NotText as error:
        raise ToolError(f"The call was made, but its result has no form as text: {error}") from None
    if len(text) > _LONGEST_RESULT:
        raise ToolError(f"The call was made, but its result is past the limit of {_LONGEST_RESULT:,} characters.")
    return text.encode(errors="replace").decode() if why_not_unicode(text) else text
