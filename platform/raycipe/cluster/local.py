"""A Ray cluster of several nodes and an S3 server (SeaweedFS), all on this machine's loopback."""

import os
import random
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from botocore.exceptions import BotoCoreError, ClientError

from raycipe.cluster.connection import environment, loopback_settings
from raycipe.errors import UserError
from raycipe.storage.aws import aws_environment
from raycipe.storage.retry import without_retries
from raycipe.storage.s3_client import client

BUCKET = "raycipe"
_START_SECONDS = 120

STORE = f"s3://{BUCKET}/store"
_OBJECT_STORE_BYTES = 1 << 30
_SYSTEM_CONFIG = {"enable_metrics_collection": False, "health_check_period_ms": 1000}


class SeaweedServer:
    """Its data stays in `folder`, with the bucket `raycipe`. Its keys are made up for each server."""

    def __init__(self, folder: Path) -> None:
        if shutil.which("weed") is None:
            raise UserError("SeaweedFS (`weed`) is not on the PATH: `conda install -c conda-forge seaweedfs` has it")
        self.folder, self.ports = folder, _free_ports()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports[-1]}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def sole_settings(self) -> dict[str, str | None]:
        """Its variables, with any other AWS settings of this process unset."""
        return {**dict.fromkeys(aws_environment()), **self.variables}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()

    def command(self) -> list[str]:
        master, volume, filer, s3 = self.ports
        return (
            "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.port.iceberg=0 "
            f"-master.port={master} -volume.port={volume} -filer.port={filer} -s3.port={s3} -volume.max=1000 "
            "-master.volumeSizeLimitMB=256 -volume.preStopSeconds=0 -filer.localSocket=f.sock -s3.localSocket=s.sock"
        ).split()

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + _START_SECONDS
        with environment(self.sole_settings), (self.folder / "weed.log").open("w") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, stdout=log, stderr=log)
            while not _accepts_writes():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    self.kill()
                    raise UserError(f"SeaweedFS did not start; see {log.name}")
                time.sleep(0.2)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        for port in self.ports:
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink(missing_ok=True)


def _accepts_writes() -> bool:
    with suppress(BotoCoreError, ClientError), without_retries():
        if BUCKET not in (bucket["Name"] for bucket in client().list_buckets().get("Buckets", ())):
            client().create_bucket(Bucket=BUCKET)
        client().put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
        client().get_object(Bucket=BUCKET, Key="ready")["Body"].read()
        client().delete_object(Bucket=BUCKET, Key="ready")
        return True
    return False


def _free_ports() -> range:
    """Four in a row. Each also needs the port 10,000 above it.

    At random, because SeaweedFS names socket files after them: servers in containers that share /tmp would meet.
    """
    for first in random.SystemRandom().sample(range(12_000, 22_000, 4), 100):
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + 4):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
                held.enter_context(socket.create_server(("127.0.0.1", port + 10_000)))
            return range(first, first + 4)
    raise UserError("SeaweedFS finds no free ports")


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
