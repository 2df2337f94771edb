"""The main job on Ray. Each fit costs many seconds, so each test checks several things."""

import ipaddress
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from raycipe.errors import UserError
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run
from raycipe.storage.location import locate
from raycipe.storage.store import open_store
from raycipe.training.config import RunConfig
from raycipe.training.train import pretrain
from tests.support.commands import run_json
from tests.support.datasets import sample_dataset, upload_recipes
from tests.support.processes import job_until_killed, while_alive
from tests.support.real_data import ROOT
from tests.support.training import tiny_config

pytestmark = pytest.mark.ray


def assert_private(job):
    """Everything listens on loopback, no idle daemon runs, and Ray has the file that stops its metadata requests."""
    driver = psutil.Process(job.pid)
    addresses, homes = [], []
    for process in [driver, *driver.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            addresses += [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
            assert not any(word.endswith(("dashboard.py", "monitor.py")) for word in process.cmdline())
            if process.name() == "raylet":
                homes.append(process.environ()["HOME"])
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses), addresses
    assert homes
    assert all(home != str(Path.home()) and Path(home, "ray_bootstrap_config.yaml").exists() for home in homes)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_kill_or_pause_in_the_second_epoch_changes_no_weight(workers, ray_cluster, tmp_path):
    store = open_store(tmp_path)
    dataset = sample_dataset(store, 151, shard_size=13)  # uneven shards, and a last batch of one row
    assert dataset.size("train") % 3 == 1
    steps_per_epoch = dataset.size("train") // 3 + 1
    settings = {
        "preset": "tiny",
        "data.source": dataset.name,
        "train.batch_size": 3,
        "train.epochs": 3,
        "train.log_every": 1,
        "checkpoint.every_steps": 5,
        "cluster.workers": workers,
        "cluster.threads": 1,
    }
    config = RunConfig.load(overrides=settings)
    # With one worker, a plain process must give the same weights as Ray does.
    straight = pretrain(config.override({"cluster.workers": 0 if workers == 1 else workers}), store)

    (tmp_path / "run.yaml").write_text(json.dumps(settings))
    run = Run.named("cut", store)
    checkpoints = Checkpoints(run)
    with job_until_killed("pretrain.py", "--config", tmp_path / "run.yaml", "--name", "cut", "--store", store) as job:
        while_alive(job, run.status)
        assert_private(job)
        while_alive(job, lambda: run.status().step > steps_per_epoch + 5)
    killed_at = checkpoints.latest().step
    assert steps_per_epoch < killed_at < 2 * steps_per_epoch - 1
    before = [line for line in read_metrics(run) if line["step"] <= killed_at]

    paused = pretrain(config.override({"name": "cut", "train.max_steps": killed_at + 1}), store)
    resumed = pretrain(config.override({"name": "cut"}), store)
    assert (paused.state, resumed.step) == ("paused", 3 * steps_per_epoch)
    assert resumed.weights_sha256 == straight.weights_sha256
    assert read_metrics(run)[: len(before)] == before, "no earlier step ran again"


@pytest.mark.parametrize(
    ("request_", "message"),
    [({"cluster.workers": 4000}, r"4000 worker.* at most \d+ CPU"), ({"cluster.cpus_per_worker": 4000}, "4000 CPU")],
)
def test_impossible_resources_fail_before_any_work(request_, message, ray_cluster, tmp_path):
    with pytest.raises(UserError, match=message):
        pretrain(RunConfig.load(overrides=request_), tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_a_workers_error_reaches_the_user(ray_cluster, tmp_path):
    dataset = sample_dataset(tmp_path, 10)
    dataset.pieces("train")[0].file.write_bytes(b"damaged")
    with pytest.raises(UserError, match=r"^\S+parquet is damaged"):
        pretrain(tiny_config(dataset, **{"cluster.workers": 1, "cluster.max_failures": 0}), tmp_path)


@pytest.mark.main_job
def test_through_ray_job_submit_with_data_and_store_on_s3(ray_cluster, bucket):
    upload_recipes(locate(bucket) / "raw", 20)
    submit = [
        str(Path(sys.executable).with_name("ray")),
        "job",
        "submit",
        "--address",
        f"http://{ray_cluster.dashboard_url}",
    ]
    job = [sys.executable, str(ROOT / "jobs/pretrain.py"), "--data", f"{bucket}/raw", "--store", f"{bucket}/store"]
    flags = ["--encoder", "hashing", "--preset", "tiny", "--workers", "2", "--name", "submitted"]
    done = subprocess.run([*submit, "--", *job, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Run submitted finished at step 3" in done.stdout
    assert "Starting Ray" not in done.stdout

    predict = ["predict", "--model", "gepsan@latest", "--ingredients", "eggs", "--store", f"{bucket}/store", "--json"]
    answer = subprocess.run([sys.executable, "-m", "raycipe", *predict], capture_output=True, check=True)
    assert len(json.loads(answer.stdout)["candidates"]) == 5


@pytest.mark.slow
def test_svpc_trains_on_two_workers(ray_cluster, tmp_path, capsys):
    data = sample_dataset(tmp_path, 20).name
    result = run_json(
        capsys, "train-svpc", "--data", data, "--preset", "tiny", "--workers", 2, "--max-steps", 3, "--store", tmp_path
    )
    assert (result["model"], result["step"]) == ("svpc-demo:1", 3)
    assert {"cider", "ingredient_f1", "caption_nll"} <= set(result["metrics"])
