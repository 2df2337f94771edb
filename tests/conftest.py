import os

import pytest

from raycipe.cluster.connection import private_cluster
from tests.support.s3 import moto_server

os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def s3_server():
    with moto_server() as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    return s3_server.new_bucket()


@pytest.fixture(scope="session")
def ray_cluster(s3_server):
    """One cluster for all tests. S3 comes first, so that Ray's workers inherit its settings."""
    with private_cluster(include_dashboard=True, dashboard_host="127.0.0.1", dashboard_port=0) as context:
        yield context


@pytest.fixture(autouse=True)
def no_default_store(monkeypatch, tmp_path):
    monkeypatch.setenv("RAYCIPE_STORE", str(tmp_path / "default-store"))
