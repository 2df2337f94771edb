import numpy as np
import pytest

import raycipe
from tests.support.archives import records, run_infer, svpc_on_feature_files


@pytest.mark.parametrize("name", ["gepsan", "svpc"])
def test_one_video_gets_the_steps_that_infer_gives_it(name, store, videos, out):
    (videos / "a.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nNow the eggs\n")
    run_infer(store, videos / "a.mp4", out, name, whisper=False)
    model = raycipe.load(name, store)

    steps = model.caption(videos / "a.mp4", encoder="hashing", whisper=False)
    assert [step.model_dump() for step in steps] == records(out)["a.mp4"]["steps"] and len(steps) == 2
    given = model.caption(
        str(videos / "b.mkv"), "eggs, salt", steps=[(0, 1), (1, 2.5)], encoder="hashing", whisper=False
    )
    assert [(step.start, step.end) for step in given] == [(0, 1), (1, 2.5)]


def test_a_feature_file_is_captioned_and_mistakes_are_named(tmp_path):
    model = raycipe.load(svpc_on_feature_files(tmp_path, 6), tmp_path)
    np.save(tmp_path / "a.npy", np.ones((8, 6), np.float32))
    (step,) = model.caption(tmp_path / "a.npy", steps=[(0, 3)], fps=2)
    assert step.end == 3

    for name in "bad.npy", "a.jpg", "a.mp4":
        (tmp_path / name).write_text("nothing")
    for name, options, cause in [
        ("absent.mp4", {}, "there is no file"),
        ("bad.npy", {}, "cannot caption"),
        ("a.jpg", {}, "is not a video"),
        ("a.mp4", {}, "features that came as files"),
        ("a.npy", {"steps": [(3, 1)]}, "end after"),
        ("a.npy", {"fpz": 2}, "fpz"),
        ("a.npy", {"out": "x"}, "use raycipe.infer"),
        ("a.npy", {"finder": "finder"}, "raycipe.load"),
    ]:
        with pytest.raises(raycipe.UserError, match=cause):
            model.caption(tmp_path / name, **options)
