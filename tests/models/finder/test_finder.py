import copy
from itertools import combinations, pairwise

import numpy as np
import pytest

from raycipe.errors import UserError
from raycipe.evaluation.evaluate import Generation, evaluate
from raycipe.serving.generation import generate_for
from raycipe.serving.model import load
from raycipe.training.train import train
from raycipe_models.finder.segments import best_spans
from raycipe_models.records import Step, to_table
from raycipe_models.task import Decoding
from tests.support.datasets import sample_dataset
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


def test_data_without_whole_transcripts_is_refused(tmp_path):
    with pytest.raises(UserError, match="--transcripts"):
        train_tiny(tmp_path, sample_dataset(tmp_path, 20), "find-steps")


def test_the_chosen_spans_are_the_best_that_do_not_overlap():
    values = np.random.default_rng(0).normal(-0.3, size=(5, 3))
    spans = [(first, first + size) for first in range(5) for size in (1, 2, 3) if first + size <= 5]
    choices = (list(each) for count in range(6) for each in combinations(spans, count))
    apart = (each for each in choices if all(a[1] <= b[0] for a, b in pairwise(each)))
    assert best_spans(values) == max(apart, key=lambda each: sum(values[a, b - a - 1] for a, b in each))
