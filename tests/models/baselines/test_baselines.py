import pytest

from tests.reference.baselines import PlainMart, PlainXl
from tests.support.captioning import (
    BASELINES,
    assert_same_loss_and_gradients,
    captions,
    half_trained,
    scrambled,
    table,
    total_loss,
    videos,
)


def plain(task, video):
    return (PlainMart if task.name.startswith("mart") else PlainXl)(task, video)


@pytest.mark.parametrize("streams", [["video"], ["video", "speech"]])
@pytest.mark.parametrize("name", BASELINES)
def test_a_batch_is_the_sum_of_its_videos(name, streams):
    task = scrambled(name, streams=streams).train()
    loss = total_loss(task, task.collate(table(videos()), training=True))
    assert_same_loss_and_gradients(task, loss, sum(plain(task, video).loss() for video in videos()))


@pytest.mark.parametrize("name", BASELINES)
def test_a_cached_beam_of_one_is_uncached_greedy_decoding(name):
    task = half_trained(name)
    assert captions(task, videos()) == [plain(task, video).captions() for video in videos()]


@pytest.mark.parametrize("name", ["mart-i", "transformer-xl-i"])
def test_a_wider_beam_agrees_with_a_plain_beam_search(name):
    task = half_trained(name)
    assert captions(task, videos(), beam=3) == [plain(task, video).captions(beam=3) for video in videos()]
