import numpy as np
import pytest
import torch

from tests.reference.svpc import PlainSvpc
from tests.support.captioning import (
    VARIANTS,
    assert_same_loss_and_gradients,
    captions,
    half_trained,
    scrambled,
    table,
    total_loss,
    videos,
)


@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        *((variant, {}) for variant in VARIANTS),
        ("vivt", {"streams": ["speech", "video"], "layers": 3, "lambda": 2.0, "temperature": 1.5}),
    ],
)
def test_a_batch_is_the_sum_of_its_videos(variant, settings):
    task = scrambled(variant, **settings).train()
    noise = task.gumbel_noise(torch.empty(200, 60, dtype=torch.float64))
    task.gumbel_noise = lambda like: noise[: like.shape[0], : like.shape[1]]
    loss = total_loss(task, task.collate(table(videos()), training=True))
    rows = iter(noise)
    assert_same_loss_and_gradients(task, loss, sum(PlainSvpc(task, video).loss(rows) for video in videos()))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_cached_beam_of_one_is_uncached_greedy_decoding(variant):
    task = half_trained(variant)
    assert captions(task, videos()) == [PlainSvpc(task, video).captions() for video in videos()]


@pytest.mark.parametrize("variant", ["v", "viv"])
def test_a_wider_beam_agrees_with_a_plain_beam_search(variant):
    task = half_trained(variant)
    assert captions(task, videos(), beam=3) == [PlainSvpc(task, video).captions(beam=3) for video in videos()]


def test_material_states_are_the_simulators():
    task = scrambled("viv")
    for video, result in zip(videos(), task.material_states(table(videos())), strict=True):
        plain = PlainSvpc(task, video)
        with torch.no_grad():
            actions, _, selection, _, states = zip(*plain.encode()[1], strict=True)
            raw = plain.raw_states()
        assert (result.id, result.ingredients) == (video.id, video.ingredients)
        np.testing.assert_allclose(result.actions, torch.stack(actions), atol=1e-6)
        assert result.states.shape == (len(video.steps), len(video.ingredients), 12)
        if video.ingredients:
            np.testing.assert_allclose(result.raw, raw, atol=1e-6)
            np.testing.assert_allclose(result.states, torch.stack(states), atol=1e-6)
            np.testing.assert_allclose(result.selection, torch.stack(selection), atol=1e-6)


def test_clips_in_length_groups_and_features_in_pieces_change_nothing(monkeypatch):
    task = scrambled("viv", max_frames=9).train()
    whole = total_loss(task, task.collate(table(videos()), training=True))
    monkeypatch.setattr("raycipe_models.captioning.batch._LEAST_GROUP_ITEMS", 10)
    monkeypatch.setattr("raycipe_models.captioning.blocks._CACHED_ELEMENTS", 70)
    batch = task.collate(table(videos()), training=True)
    assert len({layout.mask.shape[1] for layout in batch.clips.groups.layouts}) == 4
    assert_same_loss_and_gradients(task, total_loss(task, batch), whole)
