"""Jobs through `ray job submit` on several nodes with the store on S3, and what happens when parts of that die.

A job takes many seconds to start, so one run meets several faults. Only the head has AWS settings.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest
import yaml

from raycipe.cluster.checks import preflight
from raycipe.cluster.connection import connect, is_connected
from raycipe.data.dataset import load_dataset
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import prepare
from raycipe.data.sample.generator import sample_procedures
from raycipe.errors import UserError
from raycipe.registry.model_files import task_from_files
from raycipe.runs.checkpoints import MARKER, Checkpoints
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run
from raycipe.serving.model import load
from raycipe.storage.configs import merge
from raycipe.storage.disk import DiskLocation
from raycipe.storage.location import locate
from raycipe.storage.store import Store
from raycipe.sweeps.records import SweepFolder
from raycipe.training.config import RunConfig
from raycipe.training.train import pretrain
from tests.support.archives import records, run_infer, tiny_gepsan
from tests.support.datasets import sample_dataset
from tests.support.disks import fill, small_disk
from tests.support.footage import scenes, write_video
from tests.support.processes import while_alive
from tests.support.real_data import ROOT
from tests.support.s3 import seaweed_server
from tests.support.submitting import Submitted, actors, give_notice, kill_node

pytestmark = [pytest.mark.ray, pytest.mark.timeout(900)]

WORKER = "RayTrainWorker"
STEPS_PER_EPOCH = 9


@pytest.fixture(scope="module")
def settings(store):
    """A run that does not end by itself, so that no fault comes too late on a quick machine."""
    dataset = sample_dataset(store, 31, shard_size=4)
    assert dataset.size("train") == 25  # uneven shards, and a last batch of one row
    return {
        "preset": "tiny",
        "data": dataset.name,
        "train": {"batch_size": 3, "epochs": 200, "log_every": 1},
        "validation": {"generate": False, "every_steps": 9999},
        "cluster": {"workers": 2, "max_failures": 1},
    }


@pytest.fixture(scope="module")
def flags(store, settings):
    file = store.root.parent / "run.yaml"
    file.write_bytes(yaml.safe_dump(settings).encode())
    return ["--config", file]


def saved_step(run):
    latest = Checkpoints(run).latest()
    return latest.step if latest else 0


def until_saved(job, run, attempt):
    job.until(lambda: (last := Checkpoints(run).latest()) and last.step and last.attempt == attempt, "a checkpoint")


def until_training(job, run, attempt):
    def step():
        status = run.status()
        return status and status.attempt == attempt and status.losses and status.step

    return job.until(step, "a step")


def trained_steps(run):
    return [line["step"] for line in read_metrics(run) if line["kind"] == "train"]


def test_no_fault_changes_a_weight(cluster, store, flags):
    run = Run.named("harassed", store)
    job = Submitted(cluster, "pretrain.py", *flags, "--name", run.name, "--checkpoint.every_steps", 4)
    until_saved(job, run, attempt=1)
    actors(cluster, WORKER)[0][1].kill()

    # With one retry allowed, the run outlives this second fault only because progress has renewed it.
    until_saved(job, run, attempt=2)
    kill_node(cluster, actors(cluster, WORKER)[0][0])
    cluster.add_node(cpus=1)

    until_saved(job, run, attempt=3)
    cluster.s3.kill()
    time.sleep(20)
    cluster.s3.start()
    step = saved_step(run)
    job.until(lambda: saved_step(run) > step, "a checkpoint after the outage")
    assert run.status().attempt == 3, "the outage cost no restart"

    driver, workers = job.driver(), [process for _, process in actors(cluster, WORKER)]
    job.until(lambda: freeze_during_upload(workers, run), "an upload")
    for process in [driver, *workers]:  # the workers too, or they might still finish the upload
        process.kill()
    assert job.end() == "FAILED"
    log = job.client.get_job_logs(job.id)
    assert log.count("Workers lost (retry 1 of 1)") == 2
    assert not any(text in log for text in ("Starting Ray", "\r", "\x1b")), log

    last = saved_step(run) + 5
    result = Submitted(cluster, "pretrain.py", *flags, "--name", run.name, "--max-steps", last).result()
    calm = Submitted(cluster, "pretrain.py", *flags, "--max-steps", last)
    assert result["weights_sha256"] == calm.result()["weights_sha256"]
    assert trained_steps(run) == list(range(1, last + 1))
    assert len(load(result["model"], store).predict(["eggs"], [], k=5)) == 5
    assert f"Step {last} (epoch " in calm.log()
    assert_no_credential_is_kept(cluster, store)


def assert_no_credential_is_kept(cluster, store):
    keys = [cluster.s3.variables[name].encode() for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    logs = [file for file in Path(cluster.ray.head_node.get_session_dir_path()).rglob("*") if file.is_file()]
    assert any(file.name.startswith("job-driver") for file in logs)
    for file in [*logs, *(info.location for info in (store.root / "runs").files())]:
        assert not any(key in file.read_bytes() for key in keys), file


def freeze_during_upload(workers, run):
    for worker in workers:
        worker.suspend()
    time.sleep(0.2)  # for a request that has already left
    if not (run.root / "checkpoints" / Checkpoints(run).names()[-1] / MARKER).is_file():
        return True
    for worker in workers:
        worker.resume()
    return False


@pytest.mark.slow
def test_a_worker_saves_on_sigterm_and_a_newer_job_takes_over(cluster, store, flags):
    run = Run.named("taken-over", store)
    job = Submitted(cluster, "pretrain.py", *flags, "--name", run.name)
    step = until_training(job, run, attempt=1)
    actors(cluster, WORKER)[0][1].terminate()
    until_training(job, run, attempt=2)
    assert saved_step(run) >= step
    assert "Workers lost" not in job.log()

    # It needs the CPUs that the older job holds.
    newer = Submitted(cluster, "pretrain.py", *flags, "--name", run.name, "--max-steps", saved_step(run) + 1)
    assert job.end() == "FAILED"
    assert "a newer job has taken over" in job.log()
    last = newer.result()["step"]
    assert trained_steps(run) == list(range(1, last + 1))


@pytest.mark.slow
def test_a_run_carries_on_with_the_workers_left_and_saves_when_stopped(cluster, store, flags):
    run = Run.named("elastic", store)
    job = Submitted(cluster, "pretrain.py", *flags, "--name", run.name, "--cluster.min_workers", 1)
    step = until_training(job, run, attempt=1)
    assert run.status().workers == 2
    node = actors(cluster, WORKER)[0][0]
    give_notice(cluster, node)
    until_saved(job, run, attempt=1)
    kill_node(cluster, node)
    assert saved_step(run) >= step

    step = until_training(job, run, attempt=2)
    job.client.stop_job(job.id)
    assert job.end() == "STOPPED"
    status, position = run.status(), Checkpoints(run).latest().position
    assert (status.state, status.workers) == ("paused", 1)
    assert status.step == saved_step(run) >= step
    assert trained_steps(run) == list(range(1, status.step + 1))
    epochs, steps = divmod(status.step, STEPS_PER_EPOCH)
    rows_left = sum(last - first for first, last in position.left or [(0, 25)])
    assert (position.epoch, rows_left) == (epochs, 25 - 3 * steps)


@pytest.mark.slow
def test_a_run_shrinks_when_a_node_dies_and_grows_when_one_comes(cluster, store, flags):
    run = Run.named("breathing", store)
    elastic = ["--cluster.min_workers", 1, "--cluster.grow_after_minutes", 0.3]
    job = Submitted(cluster, "pretrain.py", *flags, "--name", run.name, *elastic)
    until_training(job, run, attempt=1)
    kill_node(cluster, actors(cluster, WORKER)[0][0])
    until_training(job, run, attempt=2)
    assert run.status().workers == 1
    cluster.add_node(cpus=1)
    until_training(job, run, attempt=3)
    assert (run.status().workers, job.log().count("Workers lost")) == (2, 1)
    assert saved_step(run) > 0, "growing costs no step"


@pytest.mark.slow
def test_prepare_reads_a_long_prefix_whole_and_outlives_a_node(cluster, store, tmp_path):
    raw = store.root.parent / "raw"

    def upload(recipe):
        steps = [step.sentence for step in recipe.steps]
        fields = {"id": recipe.id, "split": recipe.split, "ingredients": recipe.ingredients, "directions": steps}
        (raw / f"{recipe.id}.jsonl").write_bytes(json.dumps(fields).encode())

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(upload, sample_procedures(1010)))
    job = Submitted(
        cluster, "prepare.py", "--source", raw, "--name", "many", "--encoder", "hashing", "--shard-size", 10
    )
    root = store.folder("dataset", "many")

    def is_encoding():
        return any(name.endswith(".parquet") for work in root.children() for name in (root / work).children())

    job.until(is_encoding, "a shard")
    kill_node(cluster, actors(cluster, "MapWorker")[0][0])
    assert job.result()["procedures"] == 1010
    assert "A worker or its node died" in job.log()
    calm = prepare(PrepareConfig(sources=(str(raw),), encoder="hashing", shard_size=10, workers=0), tmp_path)
    assert load_dataset("many", store).manifest.fingerprint == calm.manifest.fingerprint


@pytest.mark.slow
def test_svpc_runs_the_code_that_was_submitted(cluster, store, tmp_path):
    for name in "jobs", "models", "platform":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / ".rayignore", tmp_path)
    loop = tmp_path / "platform/raycipe/training/loop.py"
    loop.write_text(loop.read_text().replace('values["lr"] =', 'values["submitted"] = values["lr"] ='))
    arguments = ["--data", "sample:20", "--preset", "tiny", "--workers", 2, "--max-steps", 3, "--name", "svpc"]
    options = ["--working-dir", "."]
    result = Submitted(cluster, "train_svpc.py", *arguments, options=options, folder=tmp_path).result()
    assert (result["model"], result["step"]) == ("svpc-demo:1", 3)
    assert {"cider", "ingredient_f1", "caption_nll"} <= set(result["metrics"])
    assert "submitted" in read_metrics(Run.named("svpc", store))[0]


@pytest.mark.slow
def test_a_sweep_saves_its_trials_when_stopped_and_goes_on(cluster, store, settings):
    base = merge(settings, {"cluster.workers": 1, "train.epochs": 25})
    file = store.root.parent / "sweep.yaml"
    sweep = {"base": base, "space": {"model.alpha": {"log": [0.1, 10]}}, "trials": 2, "asha": {"enabled": False}}
    file.write_bytes(yaml.safe_dump(sweep).encode())
    job = Submitted(cluster, "sweep.py", "--config", file, "--name", "s")
    run = Run.named("s-trial-0", store)
    job.until(run.status, "a trial")
    job.client.stop_job(job.id)
    assert job.end() == "STOPPED"
    assert run.status().state == "paused"
    assert saved_step(run) > 0

    trials = Submitted(cluster, "sweep.py", "--config", file, "--name", "s").result()["trials"]
    assert [(trial["status"], trial["steps"]) for trial in trials] == [("complete", 25 * STEPS_PER_EPOCH)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_sweep_whose_nodes_are_gone_ends_at_its_limit_and_fails_no_trial(workers, cluster, store, settings):
    base = merge(settings, {"cluster.workers": workers, "cluster.wait_minutes": 0.1})
    file, name = store.root.parent / "starved.yaml", f"starved-{workers}"
    file.write_bytes(yaml.safe_dump({"base": base, "space": {"model.alpha": {"log": [0.1, 10]}}, "trials": 3}).encode())
    job = Submitted(cluster, "sweep.py", "--config", file, "--name", name)
    until_training(job, Run.named(f"{name}-trial-0", store), attempt=1)
    for node in list(cluster.ray.worker_nodes):
        kill_node(cluster, node)
    assert job.end() == "FAILED"
    assert f"error: the cluster had no room for {workers} worker(s)" in job.log()
    assert {trial.status for trial in SweepFolder(store.folder("sweep", name)).trials()} == {"running"}


@pytest.mark.slow
def test_infer_outlives_a_node(cluster, store, tmp_path):
    model, videos = tiny_gepsan(store, "for-infer"), store.root.parent / "videos"
    for number in range(16):
        write_video(tmp_path / "clip.mp4", scenes(4, 4, first=2 * number))
        (videos / f"{number}.mp4").write_bytes((tmp_path / "clip.mp4").read_bytes())
    out, cache = store.root.parent / "captions", store.root / "features"
    job = Submitted(cluster, "infer.py", "--videos", videos, "--out", out, "--model", model, "--encoder", "hashing")
    job.until(lambda: any(not name.startswith(".") for name in cache.children()), "a video's features")
    kill_node(cluster, actors(cluster, "MapWorker")[0][0])
    assert (job.result()["done"], job.result()["failed"]) == (16, [])
    assert "died" in job.log()
    run_infer(store, str(videos), str(tmp_path / "calm"), model, cache=str(tmp_path / "cache"))
    assert records(out) == records(tmp_path / "calm")


def as_driver(*arguments, **variables):
    """A job that joins the cluster from a shell with settings of its own."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | variables, text=True, stdout=PIPE, stderr=PIPE)


def refusal(process):
    _, said = process.communicate()
    assert (process.returncode, "Traceback" in said) == (2, False), said
    return said


def test_a_missing_bucket_and_wrong_credentials_are_named(cluster, store):
    absent = Submitted(cluster, "pretrain.py", "--store", "s3://absent/store")
    assert "refuses the AWS credentials" in refusal(as_driver("jobs/pretrain.py", AWS_SECRET_ACCESS_KEY="wrong"))
    assert absent.end() == "FAILED"
    assert "error: cannot write to s3://absent/store: bucket 'absent' does not exist" in absent.log()


@pytest.mark.slow
def test_a_full_disk_under_s3_is_named_and_the_last_checkpoint_loads(cluster, store, settings, tmp_path):
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(settings | {"data": "sample:31", "name": "full"}))
    with small_disk(tmp_path / "disk", 128) as disk, seaweed_server(disk):
        run = Run.named("full", store)  # on this second server, which only the driver knows of
        flags = ["--config", tmp_path / "run.yaml", "--workers", 1, "--checkpoint.every_steps", 20]
        job = as_driver("jobs/pretrain.py", *flags)
        while_alive(job, lambda: saved_step(run))
        filler, started = fill(disk), time.monotonic()
        assert "disk may be full" in refusal(job)
        print(f"told after {time.monotonic() - started:.0f} s")
        filler.unlink()
        latest = Checkpoints(run).latest()
        assert latest.step > 0
        assert task_from_files(Checkpoints(run).read(latest, "model"), run)
        assert Checkpoints(run).read(latest, "resume")


def test_doctor_asks_every_node(cluster):
    output, _ = as_driver("-m", "raycipe", "doctor", "--workers", 3, "--json").communicate()
    checks = {check["check"]: check for check in json.loads(output)["checks"]}
    assert [name for name, check in checks.items() if check["status"] == "failed"] == ["resources"]
    assert checks["nodes"]["detail"] == "all 3 answer, and reach s3://raycipe/store"


@pytest.fixture
def joined(cluster):
    if is_connected():
        pytest.skip("this process is connected to another Ray: run tests/cluster first or alone")
    with connect():
        yield cluster


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_folder_that_the_nodes_do_not_share_is_refused(joined, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    preflight(writes=[locate("shared")])
    own = Store(DiskLocation("/proc/self/cwd/store"))  # another folder for the driver than for the nodes
    with pytest.raises(UserError, match="/proc/self/cwd/store is local to the driver's machine"):
        pretrain(RunConfig.load(), own)
    assert not own.root.children()
