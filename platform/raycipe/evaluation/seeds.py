"""Comparing two ways of training, each run on several seeds and scored on the same records.

A difference between their mean scores is uncertain twice: other seeds would give other models, and other records other
scores. The spread of the seeds' scores measures the first, and the paired bootstrap over records the second.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from raycipe.evaluation.result import Difference

_ROUNDING = 1e-5
"""Smaller spreads and differences are rounding errors. Smoothing makes a BLEU of zero slightly positive."""


@dataclass(frozen=True)
class Seeds:
    """One metric of one group."""

    scores: np.ndarray
    """`[seeds]`, on all records."""
    resampled: np.ndarray
    """`[seeds, resamples]`. Every seed of every group has the same records in the same resample."""

    @classmethod
    def of(cls, scores: list[float], resampled: list[list[float]]) -> Self:
        return cls(np.asarray(scores), np.asarray(resampled))

    @property
    def noise(self) -> float:
        """The part of the mean's variance that comes from single models' luck on single records."""
        apart = self.resampled - self.resampled.mean(0)
        count = len(self.scores)
        return float(apart.var(1, ddof=1).sum() / (count - 1) / count)


def difference_over_seeds(one: Seeds, other: Seeds) -> Difference:
    """A two-sided t-test of `one`'s mean minus `other`'s, with its 95% interval. Each needs at least two seeds."""
    groups, value = (one, other), float(one.scores.mean() - other.scores.mean())
    from_seeds = np.array([group.scores.var(ddof=1) / len(group.scores) for group in groups])
    # Both estimates hold the noise, so it is taken out of one.
    paired = (one.resampled.mean(0) - other.resampled.mean(0)).var(ddof=1)
    from_records = max(0.0, paired - one.noise - other.noise)
    variance = from_seeds.sum() + from_records
    if variance < _ROUNDING**2:
        return Difference(value=value, interval=(value, value), p_value=float(abs(value) < 10 * _ROUNDING))
    freedom = _degrees_of_freedom(from_seeds, np.array([len(group.scores) - 1 for group in groups]), from_records)
    error = float(np.sqrt(variance))
    reach = float(stats.t.ppf(0.975, freedom)) * error
    p_value = float(2 * stats.t.sf(abs(value) / error, freedom))
    return Difference(value=value, interval=(value - reach, value + reach), p_value=p_value)


def _degrees_of_freedom(from_seeds: np.ndarray, freedoms: np.ndarray, from_records: float) -> float:
    """Satterthwaite's, with the records' part taken as known."""
    unsure = (from_seeds**2 / freedoms).sum()
    return float((from_seeds.sum() + from_records) ** 2 / unsure) if unsure else np.inf
