"""S3 servers on loopback."""

import logging
import os
import shutil
import socket
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from unittest import mock

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from raycipe.errors import UserError
from raycipe.runtime.location import locate
from tests.support.processes import wait_for


@dataclass
class Server:
    port: int

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        with mock.patch.dict(os.environ, self.environment):
            boto3.session.Session().client("s3").create_bucket(Bucket=name)
        return f"s3://{name}"


@contextmanager
def moto_server():
    """Sets the AWS variables for as long as it runs."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    server = Server(moto.get_host_and_port()[1])
    try:
        with mock.patch.dict(os.environ, server.environment):
            yield server
    finally:
        moto.stop()


@contextmanager
def seaweed_server(folder):
    """A real S3 server. Skips the test where SeaweedFS is not installed."""
    if shutil.which("weed") is None:
        pytest.skip("needs SeaweedFS (`weed`) on PATH; .ci/run installs it")
    master, volume, filer, s3 = _seaweed_ports()
    server = Server(s3)
    command = (
        "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.port.iceberg=0 "
        f"-master.port={master} -volume.port={volume} -filer.port={filer} -s3.port={s3} -volume.max=200 "
        "-master.volumeSizeLimitMB=64 -volume.preStopSeconds=0 -filer.localSocket=f.sock -s3.localSocket=s.sock"
    )
    with mock.patch.dict(os.environ, server.environment), (folder / "weed.log").open("w") as log:
        process = subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log)
        try:
            wait_for(lambda: _accepts_writes(server), "SeaweedFS")
            yield server
        finally:
            process.kill()
            process.wait()


def _seaweed_ports():
    """Four in a row. Each also needs the port 10,000 above it."""
    for first in range(19400, 20400, 4):
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + 4):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
                held.enter_context(socket.create_server(("127.0.0.1", port + 10_000)))
            return range(first, first + 4)
    raise RuntimeError("no free ports")


def _accepts_writes(server):
    with suppress(BotoCoreError, ClientError, UserError):
        return (locate(server.new_bucket()) / "ready").create(b"")
    return False
