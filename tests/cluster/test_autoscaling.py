"""Each job from zero workers under Ray's real autoscaler. `RAYCIPE_TEST_AUTOSCALER=v1` tries the older one."""

import json
from contextlib import contextmanager

import pytest
import torch
import yaml

from raycipe.cluster.local import STORE
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from tests.support.archives import tiny_gepsan
from tests.support.autoscaler import autoscaled_cluster
from tests.support.datasets import sample_dataset, upload_recipes
from tests.support.footage import scenes, write_video
from tests.support.submitting import Submitted

pytestmark = [pytest.mark.ray, pytest.mark.timeout(900)]

NODE_TYPES = {"cpu": ({"CPU": 1}, 2), "gpu": ({"CPU": 1, "GPU": 1}, 1)}
TINY = ["--preset", "tiny", "--max-steps", 3, "--val-limit", 4]
ONLY_CPUS = {"RAYCIPE_MAX_CPUS": "2", "RAYCIPE_MAX_GPUS": "0"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with autoscaled_cluster(tmp_path_factory.mktemp("autoscaled"), NODE_TYPES) as running:
        yield running


@pytest.fixture(scope="module")
def store(cluster):
    return open_store(STORE)


def declaring(limits):
    """What the cluster's files would have set on the head."""
    return ["--runtime-env-json", json.dumps({"env_vars": limits})]


@contextmanager
def from_zero(cluster):
    """Yields the nodes that there have been so far. Those that the block adds must go again."""
    cluster.until_idle()
    yield set(cluster.workers(alive=False))
    cluster.until_idle()


def test_pretraining_prepares_and_trains_on_a_cluster_that_declares_no_limit(cluster, store):
    raw = upload_recipes(store.root.parent / "recipes", 8200)  # too many shards to prepare without actors
    flags = ["--config", "jobs/configs/pretrain_recipes.yaml", "--data", raw, "--encoder", "hashing", "--workers", 2]
    with from_zero(cluster) as earlier:
        job = Submitted(cluster, "pretrain.py", *flags, *TINY, "--name", "first")
        assert job.result()["step"] == 3
    assert Run.named("first", store).status().workers == 2
    assert len(cluster.nodes_of("RayTrainWorker", earlier)) == 2
    assert "set RAYCIPE_MAX_GPUS" in job.log()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that is only declared")
def test_the_bare_command_gets_a_gpu_node_and_names_why_cuda_fails_there(cluster, store):
    data = sample_dataset(store, 20).name
    cluster.until_idle()
    job = Submitted(cluster, "pretrain.py", "--data", data, options=declaring({"RAYCIPE_MAX_GPUS": "1"}))
    assert job.end() == "FAILED"
    assert "error: on 1 of 1 GPU nodes" in job.log()
    assert "PyTorch cannot use the GPU" in job.log()
    assert [node["GPU"] for node in cluster.workers().values()] == [1]


def test_a_request_that_is_never_met_ends_at_its_limit(cluster, store):
    flags = ["--gpus-per-worker", 0, "--cluster.cpus_per_worker", 64, "--cluster.wait_minutes", 0.02]
    job = Submitted(cluster, "pretrain.py", "--data", sample_dataset(store, 20).name, *flags)
    assert job.end() == "FAILED"
    assert "no room for 1 worker(s) with 64 CPU and 0 GPU each within 0.02 minute(s)" in job.log()


def test_a_pool_that_is_under_way_gets_another_node(cluster):
    with from_zero(cluster):
        assert Submitted(cluster, "../tests/cluster/late_node_job.py").result() == {"nodes": 2}


@pytest.mark.slow
def test_prepare_spreads_over_the_nodes_that_come(cluster, store):
    flags = ["--source", "sample:1500", "--shard-size", 5]
    with from_zero(cluster) as earlier:
        assert Submitted(cluster, "prepare.py", *flags, options=declaring(ONLY_CPUS)).result()["procedures"] == 1500
    assert len(cluster.nodes_of("MapWorker", earlier)) >= 2


@pytest.mark.slow
def test_svpc_starts_with_the_workers_that_can_come(cluster, store):
    flags = ["--data", sample_dataset(store, 20).name, "--workers", 2, "--min-workers", 1, *TINY]
    with from_zero(cluster) as earlier:
        assert Submitted(cluster, "train_svpc.py", *flags, options=declaring(ONLY_CPUS)).result()["step"] == 3
    assert cluster.nodes_of("RayTrainWorker", earlier)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_sweep_fills_the_nodes_that_can_come(workers, cluster, store):
    base = {"preset": "tiny", "data": sample_dataset(store, 40).name, "train.epochs": 10, "cluster.workers": workers}
    sweep = {"base": base | {"validation.generate": False}, "space": {"model.alpha": {"log": [0.1, 10]}}}
    file = store.root.parent / "sweep.yaml"
    file.write_bytes(yaml.safe_dump(sweep | {"name": f"on-{workers}", "trials": 6 // workers**2}).encode())
    with from_zero(cluster) as earlier:
        trials = Submitted(cluster, "sweep.py", "--config", file, options=declaring(ONLY_CPUS)).result()["trials"]
    assert {trial["status"] for trial in trials} <= {"complete", "pruned"}
    assert len(cluster.nodes_of("Trainable" if workers == 1 else "RayTrainWorker", earlier)) == 2


@pytest.mark.slow
def test_evaluate_spreads_over_the_nodes_that_come(cluster, store):
    flags = ["--model", tiny_gepsan(store), "--data", sample_dataset(store, 200).name, "--workers", 2, "--no-meteor"]
    with from_zero(cluster) as earlier:
        assert Submitted(cluster, "evaluate.py", *flags).result()["examples"] > 0
        assert len(set(cluster.workers(alive=False)) - earlier) >= 2
    assert cluster.nodes_of("MapWorker", earlier)


@pytest.mark.slow
def test_infer_spreads_over_the_nodes_that_come(cluster, store, tmp_path):
    videos, out = store.root.parent / "videos", store.root.parent / "captions"
    for number in range(40):
        write_video(tmp_path / "clip.mp4", scenes(10, 10, first=2 * number))
        (videos / f"{number}.mp4").write_bytes((tmp_path / "clip.mp4").read_bytes())
    flags = ["--videos", videos, "--out", out, "--model", tiny_gepsan(store), "--encoder", "hashing"]
    with from_zero(cluster) as earlier:
        result = Submitted(cluster, "infer.py", *flags, options=declaring(ONLY_CPUS)).result()
    assert (result["done"], result["failed"]) == (40, [])
    assert len(cluster.nodes_of("MapWorker", earlier)) >= 2
