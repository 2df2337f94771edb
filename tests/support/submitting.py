"""Jobs on the local cluster through `ray job submit`, and harm to that cluster's own processes."""

import json
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
from ray.job_submission import JobSubmissionClient

from tests.support.processes import kill_tree, wait_for
from tests.support.real_data import ROOT

RAY = str(Path(sys.executable).with_name("ray"))


class Submitted:
    """`ray job submit [options] -- python jobs/SCRIPT [arguments] --json`, under way."""

    def __init__(self, cluster, script, *arguments, options=(), folder=ROOT):
        self.cluster, self.id, self.output = cluster, uuid.uuid4().hex, tempfile.TemporaryFile()  # noqa: SIM115
        job = ["python", f"jobs/{script}", *map(str, arguments), "--json"]
        command = [RAY, "job", "submit", "--submission-id", self.id, *options, "--", *job]
        self.process = subprocess.Popen(command, cwd=folder, stdout=self.output, stderr=subprocess.STDOUT)

    @property
    def client(self):
        return JobSubmissionClient(self.cluster.dashboard)

    def log(self):
        self.output.seek(0)
        return self.output.read().decode()

    def end(self):
        """Ray's own word for how it ended."""
        self.process.wait()
        return self.client.get_job_status(self.id).value

    def result(self):
        assert (self.end(), self.process.returncode) == ("SUCCEEDED", 0), self.log()
        return json.loads(next(line for line in self.log().splitlines() if line.startswith('{"')))

    def until(self, condition, what):
        def checked():
            assert self.process.poll() is None, f"the job ended before {what}:\n{self.log()}"
            return condition()

        return wait_for(checked, what, pause=0.2)

    def driver(self):
        (driver,) = (
            process
            for process in processes_on(self.cluster.ray.head_node, "--json")
            if process.cmdline()[0] == "python" and self.id in process.environ()["RAY_JOB_CONFIG_JSON_ENV_VAR"]
        )
        return driver


def raylet_of(node):
    return node.all_processes["raylet"][0].process.pid


def processes_on(node, word):
    found = []
    for process in psutil.Process(raylet_of(node)).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] * (word in " ".join(process.cmdline()))
    return found


def actors(cluster, class_name):
    """The node and the process of each."""
    return [
        (node, process) for node in cluster.ray.worker_nodes for process in processes_on(node, f"ray::{class_name}")
    ]


def give_notice(cluster, node):
    """Tell Ray that the node is about to go, as before a spot machine's end."""
    why = ["--reason", "DRAIN_NODE_REASON_PREEMPTION", "--reason-message", "a test"]
    subprocess.run([RAY, "drain-node", "--address", cluster.ray.address, "--node-id", node.node_id, *why], check=True)


def kill_node(cluster, node):
    """All at once and without notice, as when the power fails."""
    kill_tree(raylet_of(node))
    cluster.ray.remove_node(node, allow_graceful=False)
