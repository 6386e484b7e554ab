"""Running a pipeline over a data set, and grading its results."""

from .cases import Case
from .graders import Grader, contains, equals, field, grader, json_schema, rubric, tool_calls
from .report import Comparison, Report, Trial
from .running import evaluate
from .stored import open_eval, stored_evals

__all__ = [
    "Case",
    "Comparison",
    "Grader",
    "Report",
    "Trial",
    "contains",
    "equals",
    "evaluate",
    "field",
    "grader",
    "json_schema",
    "open_eval",
    "rubric",
    "stored_evals",
    "tool_calls",
]
