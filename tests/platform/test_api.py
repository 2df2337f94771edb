import os
import pkgutil
import subprocess
import sys

import pytest

import raycipe
from raycipe.benchmarks.scratch import scratch_store
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from tests.support.datasets import sample_dataset
from tests.support.training import train_tiny


def test_every_public_name_imports():
    assert sorted(raycipe._MODULES) == sorted(raycipe.__all__)
    assert all(callable(getattr(raycipe, name)) for name in raycipe.__all__)


def test_no_subpackage_shadows_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(raycipe.__path__)} & set(raycipe.__all__)


def test_importing_the_package_loads_neither_torch_nor_ray():
    code = "import sys, raycipe; assert not {'torch', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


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


def test_clean_spares_caches_and_unfinished_work_that_is_recent(tmp_path):
    unfinished = [
        "datasets/half/shards-0123456789ab/staging/train-000000.parquet",
        f"banks/{'a' * 24}/0123abcd-vectors.safetensors",
    ]
    needed = [f"banks/{'b' * 24}/bank.json", "features/encoder/video/00000.npz", "banks/mine/a", "benchmarks/mine/a"]
    with scratch_store(tmp_path) as scratch:
        unfinished.append((scratch.root / "datasets/a").relative_to(open_store(tmp_path).root))
        files = [tmp_path / path for path in (*unfinished, *needed)]
        for file in files:
            file.parent.mkdir(parents=True)
            file.write_text("x")
        assert raycipe.clean(tmp_path, older_than_hours=0) == []

        for file in files:
            os.utime(file, (0, 0))
        assert len(raycipe.clean(tmp_path)) == len(unfinished)
        assert [file for file in files if file.exists()] == [tmp_path / path for path in needed]


def test_clean_spares_a_run_that_has_just_been_resumed(tmp_path):
    train_tiny(tmp_path, sample_dataset(tmp_path, 20), name="run", **{"validation.generate": False})
    assert raycipe.clean(tmp_path, dry_run=True, older_than_hours=0)

    run = Run.named("run", open_store(tmp_path)).claim({})
    (run.root / f"checkpoints/attempt-{run.attempt:04}-step-000000009/model/model.json").write_bytes(b"{}")
    assert raycipe.clean(tmp_path, older_than_hours=0) == []
