"""One cluster for these tests: a head without CPUs, two nodes of one CPU, and SeaweedFS."""

import os
import secrets
import tempfile
from contextlib import chdir

import pytest
from ray.job_submission import JobSubmissionClient

from raycipe.cluster.connection import environment
from raycipe.cluster.local import STORE, local_cluster
from raycipe.storage.store import open_store
from tests.support.real_data import ROOT
from tests.support.s3 import require_seaweed

NODES = 2


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    require_seaweed()
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with (
        tempfile.TemporaryDirectory(prefix="ray") as short_path,  # for Unix sockets
        environment({"RAY_TMPDIR": short_path}),
        chdir(ROOT),
        local_cluster(tmp_path_factory.mktemp("cluster"), NODES, cpus=1, dashboard_port=0) as cluster,
        environment(cluster.s3.sole_settings | cluster.variables),
    ):
        yield cluster


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    """With as many nodes as at first, and no job left over."""
    monkeypatch.setenv("RAYCIPE_STORE", STORE)
    client = JobSubmissionClient(running_cluster.dashboard)
    while len(running_cluster.ray.worker_nodes) < NODES:
        running_cluster.add_node(cpus=1)
    yield running_cluster
    for job in client.list_jobs():
        if job.submission_id and not job.status.is_terminal():
            client.stop_job(job.submission_id)


@pytest.fixture(scope="module")
def store(running_cluster):
    return open_store(STORE)
