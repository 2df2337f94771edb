import copy
import math
from itertools import combinations, pairwise

import numpy as np
import pytest
import torch

from raycipe.errors import UserError
from raycipe.evaluation.evaluate import Generation, evaluate
from raycipe.serving.generation import generate_for
from raycipe.serving.model import load
from raycipe.training.group import Group
from raycipe.training.train import train
from raycipe_models.finder.segments import IMPOSSIBLE, best_spans, overlap_chances, step_chances
from raycipe_models.records import Step, to_table
from raycipe_models.task import Decoding
from tests.support.datasets import sample_dataset
from tests.support.gradients import gradients
from tests.support.talks import talks, tiny_finder
from tests.support.training import tiny_config, train_tiny


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def dataset(store):
    return tiny_finder(store)


@pytest.fixture(scope="module")
def finder(store, dataset):
    return load("finder", store).task


def found(finder, videos):
    return generate_for(finder, to_table(videos, {}), Decoding())


def test_it_beats_equal_steps_and_leaves_out_the_greeting(store, dataset, finder):
    result = evaluate("finder", "talks", generation=Generation(workers=0), store=store)
    assert result.metrics["segment_f1"] > result.floors["equal_steps"]["segment_f1"] + 20
    videos = list(talks(50))[40:]
    for video, steps in zip(videos, found(finder, videos), strict=True):
        assert steps[0].span[0] >= video.cues[0].end
        assert all(before.span[1] <= after.span[0] for before, after in pairwise(steps))


@pytest.mark.parametrize("timed", [True, False])
def test_moving_the_true_steps_changes_no_prediction(finder, timed):
    videos = list(talks(3))
    for video in () if timed else videos:
        video.cues, video.aligned_cues = None, video.cues
    moved = copy.deepcopy(videos)
    for video in moved:
        video.steps, video.ingredients = [Step("boil it", start=1, end=30, transcript="boil")], ["water"]
        if not timed:  # these times were estimated from the steps, and move with them
            video.aligned_cues = [cue._replace(start=cue.start**0.8) for cue in video.aligned_cues]
    assert all(found(finder, videos))
    assert found(finder, moved) == found(finder, videos)


def test_a_video_gets_the_same_steps_in_any_batch(finder):
    videos = list(talks(4))
    videos[1].cues = []
    for video, together in zip(videos, found(finder, videos), strict=True):
        (alone,) = found(finder, [video])
        assert [step.span for step in alone] == [step.span for step in together]
        assert [step.confidence for step in alone] == pytest.approx([step.confidence for step in together], abs=1e-4)


def test_it_resumes_exactly(dataset, tmp_path):
    config = tiny_config(dataset, "find-steps")
    straight = train(config, tmp_path)
    train(config.override({"name": "paused", "train.max_steps": 3}), tmp_path)
    assert train(config.override({"name": "paused"}), tmp_path).weights_sha256 == straight.weights_sha256


def test_a_batch_in_parts_gives_the_gradients_of_the_whole(dataset):
    config = tiny_config(dataset, "find-steps", **{"model.dropout": 0, "model.timed_copies": 2})
    whole, parts = (gradients(config.override({"train.accumulate": n}), dataset, 5, Group()) for n in (1, 2))
    torch.testing.assert_close(parts, whole, rtol=1e-3, atol=1e-5)


def test_data_without_whole_transcripts_is_refused(tmp_path):
    with pytest.raises(UserError, match="--transcripts"):
        train_tiny(tmp_path, sample_dataset(tmp_path, 20), "find-steps")


def ways_to_cut(slots, longest):
    spans = [(first, stop) for first, stop in combinations(range(slots + 1), 2) if stop - first <= longest]
    choices = (list(each) for count in range(slots + 1) for each in combinations(spans, count))
    return [each for each in choices if all(a[1] <= b[0] for a, b in pairwise(each))]


def test_the_chosen_spans_are_the_best_that_do_not_overlap():
    values = np.random.default_rng(0).normal(-0.3, size=(5, 3))
    assert best_spans(values) == max(ways_to_cut(5, 3), key=lambda way: sum(values[a, b - a - 1] for a, b in way))


def test_a_spans_chance_is_that_of_all_the_ways_to_cut_that_have_it():
    scores = torch.randn(1, 5, 3, generator=torch.Generator().manual_seed(0))
    scores[0, 3, 2:] = scores[0, 4, 1:] = IMPOSSIBLE
    weights, total = torch.zeros(5, 3), 0
    for way in ways_to_cut(5, 3):
        weight = math.exp(sum(scores[0, a, b - a - 1] for a, b in way))
        total += weight
        for a, b in way:
            weights[a, b - a - 1] += weight
    torch.testing.assert_close(step_chances(scores)[0], weights / total)


def test_a_certain_step_is_the_span_most_likely_to_overlap_one():
    chances = torch.zeros(1, 12, 6)
    chances[0, 4, 3] = 1
    overlapping = overlap_chances(chances)[0]
    assert overlapping[4, 3] == overlapping.max() > 0.95
    assert overlapping[6, 3] == pytest.approx(0.18, abs=0.02), "a third may pass one threshold of four"
