"""The intervals of an eval. Repeats of one case are not independent, so each counts cases, not results."""

import functools
import math
import statistics
from collections.abc import Sequence


@functools.cache
def t_quantile(degrees: int) -> float:
    """The t for which 95% of Student's distribution lies within ±t."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, degrees) < 0.95 else (low, angle)
    return math.sqrt(degrees) * math.tan(low)


def _within(angle: float, degrees: int) -> float:
    """The share within ±√degrees·tan(angle). For whole degrees of freedom it is a finite series."""
    is_odd, cosine = degrees % 2, math.cos(angle)
    term, total = cosine if is_odd else 1.0, 0.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total


def rate_interval(shares: Sequence[float], results: int) -> tuple[float, float]:
    """95% for the mean of each case's share of passes: Wilson's interval, on the effective number of results.

    That number lies between the count of cases, if repeats always agree, and the count of results.
    """
    if len(shares) < 2:
        return 0.0, 1.0
    cases, rate, variance = len(shares), statistics.fmean(shares), statistics.variance(shares)
    effective = min(max(cases * rate * (1 - rate) / variance, cases), results) if variance else cases
    spread = t_quantile(cases - 1) ** 2 / effective
    middle, half = rate + spread / 2, math.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
    return min(max((middle - half) / (1 + spread), 0.0), rate), max(min((middle + half) / (1 + spread), 1.0), rate)


def difference_interval(differences: Sequence[float]) -> tuple[float, float]:
    """95%, paired. The variance is at least what one more case that flipped would give, so the width is never zero."""
    if len(differences) < 2:
        return -1.0, 1.0
    cases, mean = len(differences), statistics.fmean(differences)
    half = t_quantile(cases - 1) * math.sqrt(max(statistics.variance(differences), 1 / (cases + 1)) / cases)
    return max(mean - half, -1.0), min(mean + half, 1.0)


def percentile(values: Sequence[float], share: float) -> float:
    """By nearest rank."""
    return sorted(values)[max(math.ceil(share * len(values)), 1) - 1]
