"""SeaweedFS, a real S3 server, on this machine's loopback."""

import random
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from botocore.exceptions import BotoCoreError, ClientError

from raycipe.errors import UserError
from raycipe.runtime.aws import aws_environment
from raycipe.runtime.cluster import environment
from raycipe.runtime.patience import impatient
from raycipe.runtime.s3_client import client

BUCKET = "raycipe"
_START_SECONDS = 120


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
    with suppress(BotoCoreError, ClientError), impatient():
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
