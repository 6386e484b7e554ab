"""Every field of the language, declared once. Checks, the JSON Schema and the help all derive from these."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from .bindings import Input, Outputs
from .durations import parse_rate
from .fan_out import Items, Matrix, MaxFailed
from .fields import (
    Command,
    Count,
    Duration,
    EnvironmentName,
    Flag,
    Function,
    Glob,
    Id,
    Many,
    Model,
    Prose,
    Text,
    Variable,
    WorkdirPath,
    matching,
)
from .limits import MEMORY_ID
from .start_on import StartOn
from .text import Expression, Template
from .tools import Tool

Category = Literal["drivers", "triggers", "completions", "middlewares", "executors"]
Kind = Literal["command", "prompt", "python", "ask", "uses", "notify"]
OnFailure = Literal["skip_downstream", "stop_all", "ignore"]


class PluginRef(Model):
    """A plugin's name and, beside it, its options. The plugin's own model checks those."""

    model_config = ConfigDict(extra="allow")
    category: ClassVar[Category]

    type: Text = Field(description="The plugin's name.")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


class DriverRef(PluginRef):
    category = "drivers"


class TriggerRef(PluginRef):
    category = "triggers"


class CompletionRef(PluginRef):
    category = "completions"


class MiddlewareRef(PluginRef):
    category = "middlewares"


class ExecutorRef(PluginRef):
    category = "executors"


def _or_name(ref: type[PluginRef]) -> BeforeValidator:
    return BeforeValidator(
        lambda value: {"type": value} if isinstance(value, str) else value, json_schema_input_type=str | ref
    )


def _trusted(mode: str) -> str:
    if mode != "trusted":
        raise ValueError(f"`mode: {mode}` asks for a sandbox that tagma_nb does not have. Remove it to run as trusted.")
    return mode


Driver = Annotated[DriverRef, _or_name(DriverRef)]
Trigger = Annotated[TriggerRef, _or_name(TriggerRef)]
Completion = Annotated[CompletionRef, _or_name(CompletionRef)]
Middleware = Annotated[MiddlewareRef, _or_name(MiddlewareRef)]
Executor = Annotated[ExecutorRef, _or_name(ExecutorRef)]
Color = Annotated[str, matching(r"#(?:[0-9a-fA-F]{3}){1,2}|[a-zA-Z]+", "is not a colour like `'#3b82f6'` or `teal`.")]
Rate = Annotated[float, BeforeValidator(lambda value: parse_rate(str(value)), json_schema_input_type=str)]
MemoryId = Annotated[
    str, matching(MEMORY_ID, "cannot name a memory. Use up to 64 of a-z, 0-9, `_` and `-`, a letter first.")
]
PluginName = Annotated[
    str, matching(r"@tagma/[\w-]+|\w[\w.-]*", "is not a plugin. Name a Python module or an entry point, not a path.")
]


class Permissions(Model):
    read: Flag = Field(True, description="The agent may read files.")
    write: Flag = Field(False, description="The agent may make and change files.")
    execute: Flag = Field(False, description="The agent may run commands.")


class McpServer(Model):
    """As in `.mcp.json`. `${NAME}` expands to an environment variable."""

    command: Text | None = Field(None, description="The program of a local server.")
    args: Many[str] = Field((), description="Its arguments.")
    env: dict[Variable, str] = Field({}, description="Its environment.")
    url: Text | None = Field(None, description="The address of a remote server.")
    headers: dict[str, str] = Field({}, description="Sent to it with each request.")
    type: Literal["stdio", "http", "sse"] | None = Field(None, description="The transport.")

    @model_validator(mode="after")
    def _local_or_remote(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("an MCP server has either a `command` or a `url`.")
        return self


class Retry(Model):
    max_attempts: Count = Field(description="The most attempts, counting the first.")
    backoff: Duration = Field(0, description="The wait before the second attempt. It doubles each time.")


class CacheConfig(Model):
    sources: Many[Glob] = Field((), description="Globs of files that the task reads. An edit to one runs it.")
    produces: Many[Glob] = Field((), description="Globs of files that it writes. If one is altered, it runs.")


_CACHE_OFF = CacheConfig()


def is_cache_on(cache: CacheConfig | None) -> bool:
    """`cache: false` is kept apart from no `cache`, since it overrides what is inherited."""
    return cache is not None and cache is not _CACHE_OFF


def _cache_flag(value: object) -> object:
    if isinstance(value, bool):
        return {} if value else _CACHE_OFF
    if value is not None and not isinstance(value, dict | CacheConfig):
        raise ValueError("`cache` is `true`, or a mapping such as `{sources: [data.csv], produces: [model.pkl]}`.")
    return value


class LoopConfig(Model):
    to: Text = Field(description="Where to go back to: this task, or one upstream.")
    max_laps: Count = Field(description="The most laps, counting the first. Every loop needs this bound.")
    after: Literal["success", "failure", "rejection"] = Field(
        "success", description="The outcome after which the run may go back."
    )
    when: Expression | None = Field(None, description="Go back only if this is true.")
    on_limit: Literal["fail", "continue", "ask"] = Field("fail", description="What to do about one lap too many.")


class HooksConfig(Model):
    pipeline_start: Many[Command] = Field((), description="Before the run. Failing blocks the run.")
    task_start: Many[Command] = Field((), description="Before each task. Failing blocks the task.")
    task_success: Many[Command] = Field((), description="After a task succeeds.")
    task_failure: Many[Command] = Field((), description="After a task fails, times out, is blocked or is cancelled.")
    pipeline_complete: Many[Command] = Field((), description="After a run that succeeded.")
    pipeline_error: Many[Command] = Field((), description="After a run that failed, was aborted or was blocked.")


class Requires(Model):
    sdk: str = Field(description="The Tagma version that the file was written for. It is not checked.")


class Settings(Model):
    """What a track inherits from its pipeline, and a task from its track."""

    driver: Driver | None = Field(None, description="Who answers prompts: a name, or `{type: NAME, ...options}`.")
    model: Prose | None = Field(None, description="The model that the driver uses. By default, the driver's own.")
    rate_limit: Rate | None = Field(None, description="The most calls to the model, such as `10/s` or `500/min`.")
    reasoning_effort: Text | None = Field(None, description="How hard the model thinks: `low`, `medium` or `high`.")
    agent_profile: Text | None = Field(None, description="The role that the agent is told to take.")
    permissions: Permissions | None = Field(None, description="What an agent may do. By default it only reads.")
    middlewares: Many[Middleware] | None = Field(None, description="Add context to prompts. `[]` turns them off.")
    mcp: Many[dict[Id, McpServer] | Id] | None = Field(
        None, description="MCP servers: names from `.mcp.json`, or in place."
    )
    skills: Many[Text] | None = Field(None, description="Skills for prompts: folders with a SKILL.md, or their names.")
    memories: Many[MemoryId] | None = Field(None, description="Named stores of notes that outlive runs.")
    executor: Executor | None = Field(
        None, description="Where functions and commands run: `local`, `process` or `dask`."
    )
    cwd: WorkdirPath | None = Field(None, description="The folder to run in, from the workdir.")
    env: dict[Variable, Template] | None = Field(
        None, description="Environment variables. Each level adds to the last."
    )
    secrets: Many[Variable] = Field((), description="Environment variables that must be set, and are masked.")
    cache: Annotated[CacheConfig | None, BeforeValidator(_cache_flag, json_schema_input_type=bool | CacheConfig)] = (
        Field(
            None, description="Reuse a result when nothing that it came from has changed. Commands do not inherit it."
        )
    )
    keep: Flag | None = Field(None, description="`false` keeps values out of the store and the journal.")


class TaskConfig(Settings):
    id: Id = Field(description="The task's id, unique in its track. By default its function's name.")
    name: Text | None = Field(None, description="The name that views show.")
    command: Command | None = Field(None, description="A shell line, `{shell: TEXT}` or `{argv: [...]}`.")
    prompt: Prose | None = Field(None, description="A prompt for an agent or a model.")
    python: Function | None = Field(None, description="A notebook function, or `module:function`.")
    ask: Prose | None = Field(None, description="A question for a person. `outputs` make it a form.")
    uses: Text | None = Field(None, description="Another pipeline: a file, or a notebook `Pipeline`.")
    notify: Prose | None = Field(None, description="A message to send through the connection that `to` names.")
    to: Text | None = Field(None, description="The connection of a `notify`; or one to notify when an `ask` opens.")
    depends_on: Many[Text] = Field((), description="The tasks that must end first: `task` or `track.task`.")
    continue_from: Text | None = Field(None, description="The task whose conversation this prompt continues.")
    tools: Many[Tool] = Field((), description="Functions and pipelines that the prompt's model may call.")
    questions: Flag = Field(False, description="The prompt's model may put a question to a person.")
    max_turns: Count = Field(20, description="The most requests to a model that has tools, in one attempt.")
    answer_class: Function | None = Field(
        None, alias="schema", description="A Pydantic class that the answer must fit."
    )
    timeout: Duration = Field(0, description="The time that one attempt may take.")
    trigger: Trigger | None = Field(None, description="What the task waits for: a person, a file, a folder.")
    completion: Many[Completion] = Field((), description="Checks that must all pass for the task to succeed.")
    inputs: dict[Id, Input] | None = Field(
        None, description="Names of the task's own, and where their values come from."
    )
    outputs: Outputs | None = Field(
        None, description="Named, typed values that the task must give; or just their names."
    )
    when: Expression | None = Field(None, description="Skip the task unless this is true.")
    route: Expression | None = Field(
        None, description="Returns the ids of the dependents that run; the rest are skipped."
    )
    activation: Literal["all", "any", "always"] = Field("all", description="Which dependencies must have succeeded.")
    for_each: Items | None = Field(None, description="Run once for each `item` of a list, or for each row of a table.")
    matrix: Matrix | None = Field(None, description="Run once for each combination of these lists. Each key is a name.")
    max_failed: MaxFailed | None = Field(
        None, description="How many items may fail and give None: a count, or a share such as `10%`."
    )
    max_concurrency: Count | None = Field(None, description="The most items that run at once.")
    retry: Retry | None = Field(None, description="Try again after a failure, a timeout or a failed check.")
    loop: Many[LoopConfig] = Field((), description="Go back to an earlier task, a bounded number of times.")

    @property
    def has_items(self) -> bool:
        return self.for_each is not None or self.matrix is not None

    @property
    def item_expressions(self) -> list[Expression]:
        """Those that its items are listed from."""
        return [each for each in (self.for_each, *(self.matrix or {}).values()) if isinstance(each, Expression)]


TaskEntry = Annotated[TaskConfig, BeforeValidator(lambda value: value, json_schema_input_type=str | TaskConfig)]
"""A function's name may stand for its task. `shorthand` writes that out before the task is checked."""


class Group(Settings):
    name: Text | None = Field(None, description="The name that views and logs show.")
    color: Color | None = Field(None, description="The track's colour in the graph.")
    on_failure: OnFailure | None = Field(None, description="What a failure does. By default, `skip_downstream`.")
    tasks: Many[TaskEntry] = Field((), description="The tasks. Their order here does not order them.")


class TrackConfig(Group):
    id: Id = Field(description="The track's id.")


class PipelineConfig(Group):
    tracks: Many[TrackConfig] = Field((), description="Groups of tasks. `tasks` in their place is one track, `main`.")
    inputs: dict[Id, Input] | None = Field(None, description="Values that the caller sets, and their defaults.")
    timeout: Duration = Field(0, description="The time that the whole run may take.")
    max_concurrency: Count = Field(32, description="The most tasks that run at once.")
    max_cost_usd: float | None = Field(None, gt=0, description="Abort once drivers have reported this cost.")
    hooks: HooksConfig | None = Field(None, description="Commands that run around the pipeline and its tasks.")
    connections: dict[Id, EnvironmentName] | None = Field(
        None, description="Where messages may go: for each name, the environment variable that holds an Apprise URL."
    )
    start_on: Many[StartOn] = Field((), description="What makes `tagma serve` start a run.")
    plugins: Many[PluginName] = Field((), description="Python modules or entry points that register plugins.")
    requires: Requires | None = Field(None, description="Accepted for Tagma 0.7 files.")
    mode: Annotated[str, AfterValidator(_trusted)] | None = Field(None, description="Only `trusted` is accepted.")
