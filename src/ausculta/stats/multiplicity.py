"""Control of the family-wise error rate."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincc
from scipy.stats import rankdata

from ausculta.core.types import Float64Array

SIGNIFICANCE_LEVEL = 0.05

_WINSOR_QUANTILE = 0.999


def adjust_holm(p_values: ArrayLike) -> Float64Array:
    """Return Holm's adjusted p-values in the order of `p_values`. They hold under any dependence between the tests.

    >>> adjust_holm([0.04, 0.01, 0.03]).round(2).tolist()
    [0.06, 0.03, 0.06]
    """
    unadjusted = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(unadjusted)
    adjusted = np.empty_like(unadjusted)
    adjusted[order] = np.maximum.accumulate(unadjusted[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def adjust_westfall_young(statistics: Iterable[Float64Array]) -> Float64Array:
    """Return one min-p adjusted p-value per test.

    Args:
        statistics: For each test, a `(labelling,)` array of squared deviations, such as chi-square values.
            Index 0 is the observed labelling; the rest are permutations shared by all tests.
    """
    observed_ranks, min_ranks = [], np.full(1, np.inf)
    for statistic in statistics:
        ranks = _rank_labellings(statistic.round(10))
        observed_ranks.append(ranks[0])
        min_ranks = np.minimum(min_ranks, ranks)
    return np.searchsorted(np.sort(min_ranks), observed_ranks, side="right") / len(min_ranks)


def _rank_labellings(statistic: Float64Array) -> Float64Array:
    """Rank from the largest statistic, plus a fraction that orders equal ranks across tests.

    Each test gives rank 1 to some labelling, so with integer ranks no adjusted p-value could fall below
    `test_count / labelling_count`. The fraction increases with the tail probability under a gamma distribution that has
    the statistic's moments. It treats all labellings alike, so the test stays exact.
    """
    ranks, fractions = rankdata(-statistic, method="max"), np.full(len(statistic), 0.5)
    winsorised = statistic.clip(min=0)
    winsorised = winsorised.clip(max=np.quantile(winsorised, _WINSOR_QUANTILE))
    if np.ptp(winsorised):
        in_tail, scale = ranks <= SIGNIFICANCE_LEVEL * len(ranks), winsorised.var() / winsorised.mean()
        probabilities = gammaincc(winsorised.mean() / scale, statistic[in_tail].clip(min=0) / scale)
        fractions[in_tail] = 1 / (2 - np.log(probabilities.clip(min=1e-300)))
    return ranks + fractions
