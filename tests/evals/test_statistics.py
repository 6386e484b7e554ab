import random

import pytest
from scipy import stats

from tagma_nb.evals.statistics import difference_interval, percentile, rate_interval, t_quantile


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 30, 31, 500, 4999])
def test_t_is_scipys(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-9)


@pytest.mark.parametrize(("passed", "cases"), [(0, 5), (5, 5), (3, 10), (180, 200)])
def test_with_one_repeat_the_interval_is_wilsons_at_students_level(passed, cases):
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, cases - 1)) - 1
    expected = stats.binomtest(passed, cases).proportion_ci(level, "wilson")
    assert rate_interval([1] * passed + [0] * (cases - passed), cases) == pytest.approx(tuple(expected))


def test_the_paired_interval_is_scipys_and_never_of_zero_width():
    after, before = [1, 1, 2 / 3, 0, 1, 1, 1 / 3, 1], [0, 1, 0, 1 / 3, 0, 1 / 3, 1, 0]
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert difference_interval([one - other for one, other in zip(after, before, strict=True)]) == pytest.approx(
        (expected.low, min(expected.high, 1))
    )
    assert difference_interval([0] * 50)[1] > 0.03
    assert [percentile([3, 1, 2, 4], share) for share in (0.5, 0.95)] == [2, 4]


@pytest.mark.parametrize("cases", [5, 20, 100])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0.2, 0.2), (9, 1), (0.9, 0.1), (50, 50), (30, 1)])
def test_the_interval_covers_the_true_rate(cases, alpha, beta):
    """Cases differ in how hard they are, so their repeats agree more than chance would have it."""
    chance, covered = random.Random(cases), 0
    for _ in range(600):
        ease = [chance.betavariate(alpha, beta) for _ in range(cases)]
        low, high = rate_interval([sum(chance.random() < each for _ in range(3)) / 3 for each in ease], 3 * cases)
        assert high > low
        covered += low <= alpha / (alpha + beta) <= high
    assert covered / 600 >= 0.93
