"""`ray up cluster/machines.yaml` on hosts that have only SSH and a network between them: `make test-machines`."""

import json
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from raycipe.cluster.connection import environment
from raycipe.cluster.local import STORE
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run
from raycipe.serving.model import load
from raycipe.storage.store import open_store
from tests.machines import hosts
from tests.support.datasets import upload_recipes
from tests.support.processes import kill_tree, wait_for
from tests.support.real_data import ROOT
from tests.support.submitting import RAY, Submitted

pytestmark = [pytest.mark.machines, pytest.mark.timeout(1200)]

S3_ADDRESS = "192.0.2.20"
CPUS = 2


def changed(config, key):
    """What the file marks CHANGE. The hosts have no package index, so they use this Python's environment."""
    head = config["head_start_ray_commands"][-1]
    for name, value in {"RAYCIPE_STORE": STORE, "RAYCIPE_MAX_CPUS": 2 * CPUS, "RAYCIPE_MAX_GPUS": 0}.items():
        head = re.sub(rf"{name}=\S+", f"{name}={value}", head)
    config["head_start_ray_commands"][-1] = head
    config["worker_start_ray_commands"][-1] += f" --num-cpus={CPUS}"
    return config | {"auth": {"ssh_user": "root", "ssh_private_key": str(key)}, "setup_commands": []}


@pytest.fixture(scope="module")
def cluster():
    missing = [tool for tool in ("/usr/sbin/sshd", "rsync", "nft", "weed") if not shutil.which(tool)]
    assert not missing, f"install {missing}"
    assert hosts.is_sealed(), "run `make test-machines`, which shuts the test off from the network"
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))  # each host hides /tmp
        laptop = folder / "laptop"
        hosts.make_key(laptop / ".ssh/raycipe")
        config = changed(yaml.safe_load((ROOT / "cluster/machines.yaml").read_text()), laptop / ".ssh/raycipe")
        provider = config["provider"]
        (laptop / "cluster.yaml").write_text(yaml.safe_dump(config))
        key = (laptop / ".ssh/raycipe.pub").read_text()
        hosts.make_bridge()
        head, *workers, storage = (
            running.enter_context(hosts.host(folder / f"host{number}", address, key))
            for number, address in enumerate([provider["head_ip"], *provider["worker_ips"], S3_ADDRESS])
        )
        s3 = running.enter_context(hosts.SeaweedOnHost(storage))
        keys = "".join(f"{name.lower()} = {value}\n" for name, value in s3.variables.items() if "KEY" in name)
        (head.home / ".aws").mkdir()
        (head.home / ".aws/credentials").write_text(f"[default]\n{keys}")
        (head.home / ".aws/config").write_text(f"[default]\nendpoint_url = {s3.variables['AWS_ENDPOINT_URL']}\n")

        made = SimpleNamespace(dashboard="http://127.0.0.1:8265", workers=workers)
        own = {"HOME": str(laptop), "RAY_TMPDIR": str(laptop), "RAY_API_SERVER_ADDRESS": made.dashboard}
        running.enter_context(environment(s3.sole_settings | own | {"RAY_AUTH_TOKEN": None}))

        def launcher(*words):
            command = [RAY, *words, laptop / "cluster.yaml", "--no-config-cache"]
            return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE)

        assert launcher("up", "--yes", "--disable-usage-stats").wait(300) == 0
        running.callback(kill_tree, launcher("dashboard").pid)
        wait_for(lambda: subprocess.run([RAY, "job", "list"], capture_output=True).returncode == 0, "the tunnel", 60)
        yield made


def test_doctor_waits_for_the_machines_and_has_them_add_up(cluster):
    doctor = ["raycipe", "doctor", "--workers", "2", "--cpus-per-worker", str(CPUS), "--wait-minutes", "5", "--json"]
    said = subprocess.run([RAY, "job", "submit", "--", *doctor], capture_output=True, text=True).stdout
    checks = {each["check"]: each for each in json.loads(re.search(r'^\{".*', said, re.MULTILINE)[0])["checks"]}
    assert checks["nodes"]["detail"] == f"all 3 answer, and reach {STORE}", checks
    assert checks["reduction"]["detail"] == "2 worker(s) added up a tensor with gloo", checks


def test_pretraining_finishes_though_a_machine_is_cut_off_mid_epoch(cluster):
    store = open_store(STORE)
    run = Run.named("across", store)
    data = ["--data", upload_recipes(store.root.parent / "recipes", 1000), "--encoder", "hashing", "--name", run.name]
    model = ["--preset", "tiny", "--train.batch_size", 2, "--train.epochs", 1, "--train.log_every", 1]
    spread = ["--workers", 2, "--min-workers", 1, "--cluster.cpus_per_worker", CPUS, "--cluster.threads", 1]
    job = Submitted(cluster, "pretrain.py", *data, *model, *spread, "--checkpoint.every_steps", 10, "--val-limit", 8)
    job.until(lambda: (last := Checkpoints(run).latest()) and last.step, "a checkpoint")
    cluster.workers[0].cut_off()
    before = run.status()
    assert before.workers == 2
    assert before.step < before.last_step / 2

    result = job.result()
    assert (result["step"], run.status().workers) == (before.last_step, 1)
    assert "Workers lost" in job.log()
    assert [line["step"] for line in read_metrics(run) if line["kind"] == "train"] == [*range(1, result["step"] + 1)]
    assert len(load(result["model"], store).predict(["eggs"], [], k=5)) == 5
