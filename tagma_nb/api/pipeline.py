"""Loading a pipeline, and starting it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from ..engine.plan.dry_run import PlannedStep, dry_run
from ..engine.plan.options import LaunchMode, RunOptions, namespace_of
from ..engine.plan.planner import Planner
from ..engine.plan.prepared import prepare_run
from ..engine.reuse.forecast import forecast_cache
from ..plugins.registry import CATALOG
from ..process import child_environment
from ..spec.load import load_spec
from ..spec.paths import existing_folder
from ..spec.problems import plural
from ..spec.resolved import Spec
from ..spec.source import Source
from .run import Run
from .session import session


@dataclass(frozen=True, repr=False, eq=False)
class Pipeline:
    """A checked pipeline. It never changes, and can be run any number of times, also at once."""

    spec: Spec

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def workdir(self) -> Path:
        return self.spec.workdir

    def start(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        run_id: str | None = None,
        background: bool = False,
        **options: Unpack[RunOptions],
    ) -> Run:
        """Start a run and return at once. Raises PipelineError if it cannot start.

        It runs on the running event loop; or on a thread of its own, with `background` or if no loop is running.
        """
        run = Run.of(session.launch(self.spec, inputs or {}, options, LaunchMode(run_id, own_thread=background)))
        run.control.start()
        return run

    def run(
        self, inputs: Mapping[str, Any] | None = None, *, run_id: str | None = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Run to the end. An interrupt aborts the run, and is raised once its processes are gone."""
        run = Run.of(session.launch(self.spec, inputs or {}, options, LaunchMode(run_id)))
        session.waiter.run_to_end(run.control)
        return run

    def dry_run(
        self, inputs: Mapping[str, Any] | None = None, *, run_id: str | None = None, **options: Unpack[RunOptions]
    ) -> "DryRun":
        """What a run would do, in order, with each final command. It checks all that a run checks, and runs nothing."""
        prepared = prepare_run(self.spec, inputs or {}, options, LaunchMode(run_id))
        return DryRun(dry_run(prepared, forecast_cache(prepared)))

    def outline(self) -> Spec:
        """With the edges that its functions' parameters imply, as the notebook or the script now defines them."""
        return Planner(namespace_of({}), child_environment()).outline(self.spec)

    def order(self) -> list[str]:
        """The tasks' full ids, in an order in which they could run one at a time."""
        return [self.spec.tasks[index].id for index in self.outline().order]

    def to_dot(self) -> str:
        from ..views.dot import to_dot

        return to_dot(self.outline())

    def to_mermaid(self) -> str:
        from ..views.dot import to_mermaid

        return to_mermaid(self.outline())

    def to_svg(self) -> str:
        from ..views.drawing import draw
        from ..views.layout import Layout

        spec = self.outline()
        return draw(spec, Layout(spec).result.result(), standalone=True)

    def to_yaml(self) -> str:
        from ..spec.writer import to_yaml

        return to_yaml(self.spec.raw)

    def __repr__(self) -> str:
        return f"<Pipeline {self.name}: {plural(len(self.spec.tasks), 'task')}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..views.static import pipeline_bundle, wait_for_layout

        spec = self.outline()
        return pipeline_bundle(spec, wait_for_layout(spec))


class DryRun(list[PlannedStep]):
    """The steps of a dry run. In a notebook it shows as a table."""

    def __repr__(self) -> str:
        from ..views.listings import steps_text

        return steps_text(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..views.listings import steps_html

        return {"text/html": steps_html(self), "text/plain": repr(DryRun(self[:200]))}


def load_pipeline(
    source: str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any], workdir: str | os.PathLike[str] = "."
) -> Pipeline:
    """Load YAML text, a mapping, a list of functions or tasks, or a file: a Path, or a name that ends in .yaml or .yml.

    Tasks run in `workdir`, and the pipeline's paths are taken from it. Raises PipelineError, with every problem.
    """
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_file_name(source)):
        return from_source(Source.from_file(Path(source).expanduser().absolute()), workdir)
    source = {"tasks": source} if isinstance(source, list | tuple) else source
    if not isinstance(source, str | Mapping):
        raise TypeError(f"a pipeline is YAML text, a mapping, a list or a file's path, not a {type(source).__name__}.")
    return from_source(Source(source) if isinstance(source, str) else source, workdir)


def from_source(
    source: Source | Mapping[str, Any], workdir: str | os.PathLike[str], name: str | None = None
) -> Pipeline:
    return Pipeline(load_spec(source, existing_folder(workdir), CATALOG, name=name))


def _is_file_name(text: str) -> bool:
    return text.lower().endswith((".yaml", ".yml", ".ipynb")) and "\n" not in text and ": " not in text
