"""The test over seeds and videos, on simulated systems. Run this file to print the table in docs/evaluation.md."""

import numpy as np
import pytest
from scipy import stats

from raycipe.evaluation.assessment import paired_difference
from raycipe.evaluation.seeds import Seeds, difference_over_seeds

VIDEOS = 300
# The spread of a seed's luck, and of a system's luck on a video. That of one model on one video is 1.
WORLDS = {"Nothing else": (0, 0), "The videos": (0, 1), "The seeds": (0.3, 0), "Both": (0.06, 0.5)}


def rejected(seeds, seed_spread, video_spread, pairs, resamples, advantage=0.0):
    """The shares of pairs that differ at 5%: over seeds, and by the first model of each."""
    generator, p_values = np.random.default_rng(0), []
    weights = generator.multinomial(VIDEOS, np.full(VIDEOS, 1 / VIDEOS), resamples).T / VIDEOS

    def system(ease):
        scores = ease + generator.normal(0, video_spread, VIDEOS) + generator.normal(0, seed_spread, (seeds, 1))
        scores += generator.normal(size=scores.shape)
        return Seeds(scores.mean(1), scores @ weights)

    for _ in range(pairs):
        ease = generator.gamma(2, size=VIDEOS)
        one, other = system(ease + advantage), system(ease)
        single = paired_difference(0, one.resampled[0] - other.resampled[0])
        p_values.append([difference_over_seeds(one, other).p_value, single.p_value])
    return (np.array(p_values) < 0.05).mean(0)


@pytest.mark.parametrize("world", WORLDS)
def test_equal_systems_differ_about_one_time_in_twenty(world):
    assert 0.02 < rejected(3, *WORLDS[world], pairs=600, resamples=300)[0] < 0.08


def test_two_single_models_mislead_where_seeds_matter():
    assert rejected(3, *WORLDS["The seeds"], pairs=100, resamples=300)[1] > 0.5


def test_a_real_difference_is_found():
    assert rejected(3, *WORLDS["Both"], pairs=100, resamples=300, advantage=0.4)[0] > 0.9


def test_without_luck_in_the_videos_it_is_welchs_test():
    one, other = [1.0, 2.5, 2.0], [3.0, 6.0, 4.0, 4.5]
    found = difference_over_seeds(*(Seeds.of(scores, [[s, s] for s in scores]) for scores in (one, other)))
    expected = stats.ttest_ind(one, other, equal_var=False)
    assert (found.p_value, *found.interval) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


if __name__ == "__main__":
    for world, spreads in WORLDS.items():
        shares = [rejected(seeds, *spreads, pairs=2000, resamples=1000) for seeds in (2, 3, 5)]
        print("|", world, "|", *(f"{share:.1%} |" for share in [*(each[0] for each in shares), shares[0][1]]))
