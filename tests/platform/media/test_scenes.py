import numpy as np
import pytest

from raycipe.media.features import TimedFeatures
from raycipe.media.scenes import find_steps
from raycipe_models.records import unit_rows

TALK = 0


def steps_of(*shots, noise=0.02, min_seconds=3, **options):
    """Each shot is `(what it shows, seconds)`."""
    shown = np.repeat([scene for scene, _ in shots], [round(2 * seconds) for _, seconds in shots])
    generator = np.random.default_rng(0)
    looks = unit_rows(generator.normal(size=(shown.max() + 1, 64)))
    rows = looks[shown] + noise * generator.normal(size=(len(shown), 64))
    cooking = np.where(shown == TALK, 0.1, 0.9)
    return find_steps(TimedFeatures(rows, 2, len(shown) / 2), cooking, min_seconds, 0.5, **options)


def times(*shots, **options):
    return [(step.start, step.end) for step in steps_of(*shots, **options)]


def test_a_change_of_scene_is_a_boundary():
    assert times((1, 5), (2, 20.5), (1, 3)) == [(0, 5), (5, 25.5), (25.5, 28.5)]


@pytest.mark.parametrize("seconds", [0.5, 1, 2, 10, 700])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_one_scene_is_one_step(seconds, noise):
    assert times((1, seconds), noise=noise) == [(0, seconds)]


def test_what_shows_no_cooking_is_left_out_and_a_short_cutaway_splits_nothing():
    shots = [(TALK, 8), (1, 5), (TALK, 2), (1, 5), (TALK, 6), (2, 5), (TALK, 4), (3, 1), (TALK, 4)]
    assert times(*shots) == [(8, 20), (26, 31)]
    assert times((TALK, 30)) == []


def test_quick_cuts_between_two_cameras_are_one_step():
    assert times(*[(1, 1.5), (2, 1.5)] * 6, (3, 10)) == [(0, 18), (18, 28)]


@pytest.mark.parametrize("seed", range(5))
def test_steps_are_in_order_and_long_enough(seed):
    generator = np.random.default_rng(seed)
    found = steps_of(
        *zip(generator.integers(0, 9, 200), generator.integers(1, 20, 200) / 2, strict=True), min_seconds=4
    )
    assert np.all(np.diff([time for step in found for time in (step.start, step.end)]) >= 0)
    assert min(step.end - step.start for step in found) >= 4
    assert all(0 < step.confidence <= 0.9 + 1e-9 for step in found)


def test_boundaries_are_found_across_the_search_windows():
    assert times(*[(1 + index, 7.5) for index in range(150)]) == [(7.5 * i, 7.5 * i + 7.5) for i in range(150)]


def test_a_faint_boundary_lowers_the_confidence_and_sensitivity_can_remove_it():
    shots = [(1, 20), (2, 20)]
    assert 0.45 < steps_of(*shots, noise=0.12)[0].confidence < 0.8 < steps_of(*shots)[0].confidence
    assert len(steps_of(*shots, noise=0.12, sensitivity=0.3)) == 1
