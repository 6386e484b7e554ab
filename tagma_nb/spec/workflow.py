"""Tagma 0.7's `workflow:` files, read as a pipeline of `uses` tasks."""

import sys
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from .fields import Count, Flag, Id, Many, Model, Text
from .models import Requires


class Lifecycle(Model):
    max_runs: Count | Literal["infinite"] = 1
    stop_when: Literal["success", "failure", "always"] = "success"
    repair: Flag = False

    @model_validator(mode="after")
    def _can_repair(self) -> Self:
        if self.repair and (self.max_runs in (1, "infinite") or self.stop_when != "success"):
            raise ValueError("`repair` needs a `max_runs` of 2 or more, and `stop_when: success`.")
        return self


class Entry(Model):
    id: Id = Field(description="The pipeline's id in the workflow.")
    path: Text = Field(description="The pipeline's file.")
    depends_on: Many[Text] = ()
    position: dict[str, float] | None = None
    lifecycle: Lifecycle | None = None

    def as_task(self) -> dict[str, Any]:
        task: dict[str, Any] = {"id": self.id, "uses": self.path, "depends_on": list(self.depends_on)}
        lifecycle = self.lifecycle
        if lifecycle and lifecycle.repair:
            task["retry"] = {"max_attempts": lifecycle.max_runs}
        elif lifecycle and lifecycle.max_runs != 1:
            laps = sys.maxsize if lifecycle.max_runs == "infinite" else lifecycle.max_runs
            outcomes = [outcome for outcome in ("success", "failure") if outcome != lifecycle.stop_when]
            task["loop"] = [
                {"to": self.id, "after": each, "max_laps": laps, "on_limit": "continue"} for each in outcomes
            ]
        return task


class Workflow(Model):
    name: Text | None = None
    kind: Literal["workflow", "graph"] = "workflow"
    requires: Requires | None = None
    max_concurrency: Count = 1
    failure_policy: Literal["stop_all", "continue_independent"] = "stop_all"
    pipelines: Many[Entry] = Field(description="The pipelines to run.")

    def as_pipeline(self) -> dict[str, Any]:
        return {
            **({"name": self.name} if self.name else {}),
            "max_concurrency": self.max_concurrency,
            "on_failure": "stop_all" if self.failure_policy == "stop_all" else "skip_downstream",
            "tasks": [entry.as_task() for entry in self.pipelines],
        }
