import os
import re
import sys

import pytest
from hypothesis import HealthCheck, settings

from tagma_nb import PipelineError, load_pipeline
from tagma_nb.plugins import registry
from tagma_nb.process import posix_shell

HAS_SH = bool(posix_shell(os.environ))

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=5000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every tool has been installed, a skipped test means that one is missing."""
    report = yield
    if report.skipped and os.environ.get("TAGMA_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped where nothing may be: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def own_plugins(monkeypatch):
    monkeypatch.setattr(
        registry, "_handlers", {category: dict(known) for category, known in registry._handlers.items()}
    )


@pytest.fixture
def load(tmp_path):
    def load(source):
        pipeline = load_pipeline(source, workdir=tmp_path)
        if not HAS_SH and needs_sh(pipeline.spec):
            pytest.skip("its commands need a POSIX shell")
        return pipeline

    return load


def needs_sh(spec):
    lines = [task.config.command.shell for task in spec.tasks if task.config.command and task.config.command.shell]
    has_checks = spec.config.hooks or any(task.config.completion for task in spec.tasks)
    return has_checks or not all(re.fullmatch(r"echo( [\w{}. -]*)?|exit \d+", line) for line in lines)


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and sys.platform == "win32":
        pytest.skip("it needs a POSIX system")


@pytest.fixture
def run(load):
    """Run a pipeline to its end. Positional functions, and `variables`, make up its notebook."""

    def run(source, *functions, variables=None, **options):
        namespace = {function.__name__: function for function in functions} | (variables or {})
        return load(source).run(namespace=namespace, **options)

    return run


@pytest.fixture
def refusal(run):
    """The error of a pipeline that must be refused."""

    def refusal(source, *functions, **options):
        with pytest.raises(PipelineError) as caught:
            run(source, *functions, **options)
        return caught.value

    return refusal
