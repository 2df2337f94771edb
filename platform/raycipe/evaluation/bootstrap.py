"""Intervals and paired differences, from resampling whole videos: the steps of one are not independent."""

from collections import defaultdict

import numpy as np

from raycipe.evaluation.result import Difference, Interval
from raycipe.evaluation.scorer import SINGLE, Scorer, Tallies
from raycipe_models.seeds import derive_seed

_AT_ONCE = 250


def resampled(scorer: Scorer, tallies: Tallies, resamples: int, seed: int) -> dict[str, np.ndarray]:
    """Each metric's value in each resample. One seed draws the same videos for every system."""
    generator = np.random.default_rng(derive_seed(seed, "bootstrap"))
    rows = len(tallies[SINGLE]["videos"])
    values = defaultdict(list)
    for done in range(0, resamples, _AT_ONCE):
        weights = generator.multinomial(rows, np.full(rows, 1 / rows), min(_AT_ONCE, resamples - done))
        for name, block in scorer.weighted(tallies, weights.astype(float)).items():
            values[name].append(block)
    return {name: np.concatenate(blocks) for name, blocks in values.items()}


def interval(values: np.ndarray) -> Interval:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def paired_difference(value: float, differences: np.ndarray) -> Difference:
    """The p-value is two-sided: twice the share of resamples that fall on the less common side of zero."""
    rarer = min((differences <= 0).sum(), (differences >= 0).sum())
    p_value = min(1.0, 2 * (rarer + 1) / (len(differences) + 1))
    return Difference(value=value, interval=interval(differences), p_value=p_value)
