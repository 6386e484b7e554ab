"""Combining the graders' scores into one verdict on a trial."""

import inspect
from collections.abc import Mapping
from typing import Any

from ..plugins import TransportError
from ..spec.problems import did_you_mean
from .cases import EvalError
from .graders import BUILT_IN, Grader, Subject, grader
from .report import Trial


async def grade(trial: Trial, subject: Subject, graders: Mapping[str, Grader], threshold: float) -> None:
    pass_mark, reasons, is_disqualified = threshold - 1e-9, [], False
    earned = possible = 0.0
    trial.grades = dict.fromkeys(graders)
    for name, each in graders.items():
        try:
            score, why = await each.check(subject)
            trial.grades[name] = score
        except TransportError:
            raise
        except Exception as error:
            score, why, is_disqualified = 0, f"it raised {type(error).__name__}: {error}", True
        if score < pass_mark:
            reasons.append(f"`{name}`: {why or f'it gave {score:g}'}")
            is_disqualified |= each.must_pass
        if not each.must_pass:
            earned, possible = earned + score * each.weight, possible + each.weight
    trial.score = earned / possible if possible else float(not is_disqualified)
    trial.passed = not is_disqualified and trial.score >= pass_mark
    trial.reason = "" if trial.passed else "; ".join(reasons)


def by_name(given: Any) -> dict[str, Grader]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise EvalError("there are no graders. Give a function `(value, case)`, or a built-in one such as `equals()`.")
    graders = list(map(_as_grader, listed))
    names = [each.name for each in graders]
    return {
        f"{name} {index + 1}" if names.count(name) > 1 else name: graders[index] for index, name in enumerate(names)
    }


def _as_grader(given: Any) -> Grader:
    if isinstance(given, Grader):
        return given
    if callable(given) and given not in BUILT_IN.values():
        return grader(given)
    options = dict(given) if isinstance(given, Mapping) else {"type": getattr(given, "__name__", given)}
    kind = str(options.pop("type", ""))
    if kind not in BUILT_IN:
        raise EvalError(f"there is no grader `{kind}`.{did_you_mean(kind, BUILT_IN)} There are: {', '.join(BUILT_IN)}.")
    try:
        return BUILT_IN[kind](**options)
    except TypeError:
        known = [*list(inspect.signature(BUILT_IN[kind]).parameters)[:-1], "weight", "must_pass"]
        raise EvalError(
            f"the grader `{kind}` takes {', '.join(known)}; it was given {', '.join(options) or 'none'}."
        ) from None
