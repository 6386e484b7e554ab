"""An eval's results."""

import math
import statistics
from collections import defaultdict
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from ..plugins import Usage
from ..plugins.extras import missing_extra
from ..spec.problems import TagmaError
from .statistics import difference_interval, percentile, rate_interval

if TYPE_CHECKING:
    from pandas import DataFrame

    from .diagnosis import Diagnoses

FORMAT = 1
MIN_CASES_TO_COMPARE = 5
_Verdict = Literal["improved", "regressed", "unclear", "too few"]


class Diagnosis(Struct):
    """A model's suggestion of what is wrong in a failed trial. Nobody has checked it."""

    cause: Literal["pipeline", "grader", "case"]
    why: str
    model_labelled_by: str


class Trial(Struct, omit_defaults=True):
    """One repeat of one case."""

    case: str
    repeat: int
    passed: bool
    score: float
    seconds: float
    reason: str = ""
    value: str = ""
    """As text, masked and truncated."""
    output: str = ""
    """The end of a failed task's output."""
    grades: dict[str, float | None] = {}
    """None for a grader that raised."""
    usage: Usage = Usage()
    diagnosis: Diagnosis | None = None


class CaseSummary(Struct, omit_defaults=True):
    """A case, as text."""

    input: str
    digest: str
    expected: str = ""
    tags: list[str] = []


class Latency(NamedTuple):
    mean: float
    p50: float
    p95: float


class Comparison(NamedTuple):
    verdict: _Verdict
    difference: float
    interval: tuple[float, float]
    cases: int
    better: list[str]
    worse: list[str]

    def __repr__(self) -> str:
        if self.verdict == "too few":
            return (
                f"too few: {self.cases} cases with the same input were scored in both; it takes {MIN_CASES_TO_COMPARE}"
            )
        low, high = (f"{100 * end:+.0f}" for end in self.interval)
        counts = f"of {self.cases:,} cases, {len(self.better):,} did better and {len(self.worse):,} worse"
        return f"{self.verdict}: {100 * self.difference:+.0f} points (95%: {low} to {high}); {counts}"


class Report(Struct, dict=True, kw_only=True):
    id: str
    name: str
    started_at: datetime
    repeats: int
    threshold: float
    cases: dict[str, CaseSummary]
    trials: list[Trial] = []
    unscored: list[Trial] = []
    """The trials in which a model's service could not be used. They are in no figure but the cost."""
    stopped: str | None = None
    """Why the eval stopped early. Trials that did not run are not counted."""
    format: int = FORMAT

    @cached_property
    def context(self) -> dict[str, Any]:
        """What is not stored: its `workdir`, how to `save` it, and if it was made here, its task's `judge`."""
        return {}

    @cached_property
    def by_case(self) -> dict[str, list[Trial]]:
        found = defaultdict(list)
        for trial in sorted(self.trials, key=lambda trial: trial.repeat):
            found[trial.case].append(trial)
        return {case: found[case] for case in self.cases if case in found}

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each case's share of passes."""
        return {case: sum(each.passed for each in own) / len(own) for case, own in self.by_case.items()}

    @property
    def pass_rate(self) -> float:
        return statistics.fmean(self.shares.values()) if self.trials else math.nan

    @cached_property
    def interval(self) -> tuple[float, float]:
        return rate_interval(list(self.shares.values()), len(self.trials))

    @property
    def reliability(self) -> float | None:
        """The share of repeated cases that passed every time."""
        return statistics.fmean(share == 1 for share in self._repeated) if self._repeated else None

    @property
    def pass_at_k(self) -> float | None:
        """The share of repeated cases that passed at least once."""
        return statistics.fmean(share > 0 for share in self._repeated) if self._repeated else None

    @property
    def flaky(self) -> list[str]:
        return [case for case, share in self.shares.items() if 0 < share < 1]

    @property
    def latency(self) -> Latency:
        """In seconds, without grading."""
        seconds = [trial.seconds for trial in self.trials] or [0.0]
        return Latency(statistics.fmean(seconds), percentile(seconds, 0.5), percentile(seconds, 0.95))

    @property
    def usage(self) -> Usage:
        """The total usage, including that of judges."""
        return sum((trial.usage for trial in (*self.trials, *self.unscored) if trial.usage), Usage())

    @property
    def cost_usd(self) -> float | None:
        return self.usage.cost_usd

    @property
    def success(self) -> bool:
        return not self.stopped and len(self.shares) == len(self.cases) and self.pass_rate >= self.threshold - 1e-9

    @cached_property
    def _repeated(self) -> list[float]:
        return [self.shares[case] for case, own in self.by_case.items() if len(own) > 1]

    def compare(self, other: "Report") -> Comparison:
        """How this did against `other`, on the cases that have the same input in both."""
        shared = self._pairs(other)
        gains = {case: self.shares[case] - other.shares[theirs] for case, theirs in shared.items()}
        low, high = difference_interval(list(gains.values()))
        verdict: _Verdict
        if len(shared) < MIN_CASES_TO_COMPARE:
            verdict = "too few"
        elif low > 0:
            verdict = "improved"
        elif high < 0:
            verdict = "regressed"
        else:
            verdict = "unclear"
        return Comparison(
            verdict,
            statistics.fmean(gains.values()) if gains else 0.0,
            (low, high),
            len(shared),
            [case for case, gain in gains.items() if gain > 0],
            [case for case, gain in gains.items() if gain < 0],
        )

    def sort_failures(self, driver: Any = None, model: str | None = None) -> "Diagnoses":
        """Have a model suggest for each failed trial whether the pipeline, the grader or the case is wrong.

        By default it is the graded task's own model. The suggestions are stored with the report.
        """
        from .diagnosis import sort_failures

        return sort_failures(self, {key: value for key, value in (("driver", driver), ("model", model)) if value})

    def _pairs(self, other: "Report") -> dict[str, str]:
        """Each case with the other's. Ids that are row numbers shift, so the rest are paired by what they hold."""
        pairs = {
            case: case
            for case in self.shares
            if case in other.shares and self.cases[case].digest == other.cases[case].digest
        }
        unpaired = defaultdict(list)
        for case in reversed([each for each in other.shares if each not in pairs]):
            unpaired[other.cases[case].digest, other.cases[case].expected].append(case)
        for case in self.shares:
            if case not in pairs and (same := unpaired[self.cases[case].digest, self.cases[case].expected]):
                pairs[case] = same.pop()
        return pairs

    def to_dict(self) -> dict[str, Any]:
        figures = {
            name: getattr(self, name)
            for name in ("success", "interval", "reliability", "pass_at_k", "flaky", "cost_usd")
        }
        figures |= {"pass_rate": self.pass_rate if self.trials else None, "latency": self.latency._asdict()}
        whole: dict[str, Any] = msgspec.to_builtins(self)
        return figures | whole

    def to_frame(self) -> "DataFrame":
        """A row for each trial, with a column for each grader."""
        if problem := missing_extra("lab", "pandas"):
            raise TagmaError(problem)
        import pandas

        def row(trial: Trial) -> dict[str, Any]:
            own = {
                name: getattr(trial, name)
                for name in ("case", "repeat", "passed", "score", "seconds", "value", "reason")
            }
            own |= {"model_labelled_cause": trial.diagnosis.cause} if trial.diagnosis else {}
            return trial.grades | own | {"cost_usd": trial.usage.cost_usd, "tags": self.cases[trial.case].tags}

        return pandas.DataFrame([row(trial) for own in self.by_case.values() for trial in own])

    def __repr__(self) -> str:
        from .display import report_text

        return report_text(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from .display import report_html

        return {"text/html": report_html(self), "text/plain": repr(self)}
