from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from raycipe.inventory import stop_sweep
from raycipe.runs.heartbeat import last_heartbeat
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from raycipe.sweeps.records import SweepFolder
from tests.support.commands import run_json
from tests.support.datasets import sample_dataset
from tests.support.processes import wait_for

pytestmark = [pytest.mark.ray, pytest.mark.slow]


@pytest.fixture
def flags(ray_cluster, no_default_store):
    return ["--data", sample_dataset(open_store(), 30).name, "--preset", "tiny", "--cluster.threads", 1]


def test_seeds_train_side_by_side_as_they_would_alone(flags, capsys):
    together = run_json(capsys, "pretrain", *flags, "--seeds", 0, 1, "--name", "g", "--cluster.cpus_per_worker", 0.5)
    alone = run_json(capsys, "pretrain", *flags, "--seed", 1, "--workers", 0)
    assert together["runs"][1]["weights_sha256"] == alone["weights_sha256"]
    first, second = Run.of_group("g", open_store())
    assert second.record().created < first.status().updated and last_heartbeat(first).ray_job


def test_a_sweep_is_stopped_through_the_store(flags, tmp_path, capsys):
    store, file = open_store(), tmp_path / "sweep.yaml"
    file.write_text(yaml.safe_dump({"name": "s", "space": {"model.alpha": {"log": [0.1, 10]}}, "concurrency": 1}))

    def stop():
        wait_for(lambda: (status := Run.named("s-trial-0", store).status()) and status.step, "a step", 400)
        return stop_sweep(SweepFolder(store.folder("sweep", "s")), store, 120)

    with ThreadPoolExecutor() as threads:
        stopped = threads.submit(stop)
        outcome = run_json(capsys, "sweep", "--config", file, *flags, "--train.epochs", 10_000)
    assert outcome["state"] == stopped.result()["state"] == "paused"
    assert [trial["status"] for trial in run_json(capsys, "sweeps", "show", "s")["trials"]] == ["paused"]
