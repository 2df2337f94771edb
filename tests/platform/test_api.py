import pytest

import raycipe


def test_every_public_name_imports():
    assert all(callable(getattr(raycipe, name)) for name in raycipe.__all__)


def test_from_preparation_to_a_videos_material_states():
    dataset = raycipe.prepare(raycipe.PrepareConfig(sources=("sample:20",), name="mine", workers=0))
    settings = {"data": "mine", "preset": "tiny", "cluster.workers": 0, "train.max_steps": 1}
    model = raycipe.load(raycipe.train_svpc(raycipe.RunConfig.load(overrides=settings, task="svpc")).model)

    ids = [dataset.pieces(split)[0].read()["id"][0].as_py() for split in ("test", "train")]
    records = raycipe.load_dataset("mine").select(ids)
    videos = model.task.material_states(records)
    assert [video.id for video in videos] == ids
    assert videos[0].states.shape == (len(records["sentence"][0]), len(videos[0].ingredients), 32)
    with pytest.raises(raycipe.UserError, match="no record absent"):
        dataset.select([ids[0], "absent"])
    with pytest.raises(raycipe.UserError, match="does not propose next steps"):
        model.predict(["eggs"])
