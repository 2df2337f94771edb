"""A Ray cluster of several nodes and an S3 server, all on this machine's loopback: a real one's shape, to try."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raycipe.runtime.aws import aws_environment
from raycipe.runtime.cluster import environment, loopback_settings
from raycipe.runtime.seaweed import BUCKET, SeaweedServer

STORE = f"s3://{BUCKET}/store"
_OBJECT_STORE_BYTES = 1 << 30
_SYSTEM_CONFIG = {"enable_metrics_collection": False, "health_check_period_ms": 1000}


@dataclass(frozen=True)
class LocalCluster:
    ray: Any
    """A `ray.cluster_utils.Cluster`."""
    s3: SeaweedServer

    @property
    def dashboard(self) -> str:
        return f"http://{self.ray.webui_url}"

    @property
    def variables(self) -> dict[str, str]:
        """What a shell needs to use the cluster and its store, besides Ray's token."""
        addresses = {"RAY_ADDRESS": self.ray.address, "RAY_API_SERVER_ADDRESS": self.dashboard}
        return {**addresses, "RAYCIPE_STORE": STORE, **self.s3.variables}

    def add_node(self, cpus: int, gpus: int = 0) -> Any:
        """It gets no AWS settings: jobs bring their own."""
        with environment({**dict.fromkeys(aws_environment()), "AWS_EC2_METADATA_DISABLED": "true"}):
            return self.ray.add_node(num_cpus=cpus, num_gpus=gpus, object_store_memory=_OBJECT_STORE_BYTES)


@contextmanager
def local_cluster(folder: Path, nodes: int = 2, cpus: int = 2, dashboard_port: int = 8265) -> Iterator[LocalCluster]:
    """A head that runs only drivers, and `nodes` more. Jobs start in the current folder, with this Python."""
    with ExitStack() as running:
        s3 = running.enter_context(SeaweedServer(folder / "s3"))
        home = running.enter_context(loopback_settings())
        from ray.cluster_utils import Cluster

        cluster = LocalCluster(Cluster(), s3)
        running.enter_context(environment({"PATH": _path(), "RAY_AUTH_TOKEN": _token(), "RAY_ADDRESS": None}))
        running.callback(cluster.ray.shutdown)
        drivers = {"HOME": str(Path.home()), "RAYCIPE_STORE": STORE, "RAY_JOB_STOP_WAIT_TIME_S": "120"}
        with environment({"HOME": home, **s3.sole_settings}):
            cluster.ray.add_node(
                num_cpus=0,
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=True,
                dashboard_host="127.0.0.1",
                dashboard_port=dashboard_port,
                dashboard_agent_listen_port=0,
                no_monitor=True,
                env_vars=drivers,
                _system_config=dict(_SYSTEM_CONFIG),
            )
        for _ in range(nodes):
            cluster.add_node(cpus)
        yield cluster


def _token() -> str:
    """The user's own, made now if there is none, so that `ray job submit` in any shell has it."""
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token
    command = ["ray", "get-auth-token", "--generate"]
    settings = os.environ | {"PATH": _path(), "RAY_AUTH_MODE": "token"}
    return subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stdout.split()[-1]


def _path() -> str:
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
