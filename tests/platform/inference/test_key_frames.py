import numpy as np
import pytest

from raycipe.errors import UserError
from raycipe.media.key_frames import key_frames
from tests.support.archives import records, run_infer, spans
from tests.support.footage import scene, scenes, write_video


def frames(*lengths):
    return np.stack([scene(seed) for seed, length in enumerate(lengths) for _ in range(length)])


@pytest.mark.parametrize(
    ("shots", "runs", "after_cut"),
    [((1,), [1], [1]), ((3, 13, 6), [3, 4, 5, 4, 6], [1, 1, 0, 0, 1]), ((5, 1, 5), [5, 1, 5], [1, 1, 1])],
)
def test_runs_end_at_cuts_and_last_three_seconds_at_most(shots, runs, after_cut):
    keys = key_frames(frames(*shots), fps=2)
    assert (keys.lengths.tolist(), keys.after_cut.tolist()) == (runs, after_cut)


def test_a_picture_that_changes_with_every_frame_is_not_cut_at_each():
    assert len(key_frames(frames(*[1] * 60), fps=2).lengths) <= 15


def test_key_frames_give_the_same_steps_and_are_never_mixed_with_all_frames(store, tmp_path, out):
    write_video(tmp_path / "in/a.mp4", scenes(7, 30, 5))
    dense = run_infer(store, tmp_path / "in", str(tmp_path / "dense"))
    quick = run_infer(store, tmp_path / "in", out, key_frames=True)
    assert 0 < quick.frames < dense.frames / 4
    assert spans(records(out)["a.mp4"]) == spans(records(dense.out)["a.mp4"]) == [(0, 7), (7, 37), (37, 42)]

    assert run_infer(store, tmp_path / "in", out).skipped == 1
    with pytest.raises(UserError, match="key_frames"):
        run_infer(store, tmp_path / "in", dense.out, key_frames=True)


def test_a_model_that_was_trained_on_every_frame_gets_every_frame(store, videos, out):
    with pytest.raises(UserError, match="svpc:1 was trained on every frame"):
        run_infer(store, videos, out, "svpc:1", key_frames=True)
