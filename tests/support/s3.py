"""S3 servers on loopback."""

import logging
import os
import shutil
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import boto3
import pytest

from raycipe.cluster.connection import environment
from raycipe.cluster.local import SeaweedServer


def settings_for(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@dataclass
class Server:
    environment: dict[str, str]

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
    server = Server(settings_for(moto.get_host_and_port()[1]))
    try:
        with mock.patch.dict(os.environ, server.environment):
            yield server
    finally:
        moto.stop()


def require_seaweed():
    if shutil.which("weed") is None:
        pytest.skip("needs SeaweedFS (`weed`) on PATH; .ci/run installs it")


@contextmanager
def seaweed_server(folder):
    """A real S3 server. Sets the AWS variables for as long as it runs."""
    require_seaweed()
    with SeaweedServer(folder) as seaweed, environment(seaweed.sole_settings):
        yield Server(seaweed.variables)
