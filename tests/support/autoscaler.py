"""Ray's own autoscaler on this machine: a head without CPUs, whose workers are processes that come and go."""

import os
import secrets
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FAKE_HEAD_NODE_TYPE
from ray.util import state

from raycipe.cluster.connection import environment, loopback_settings
from raycipe.cluster.local import STORE
from tests.support.processes import kill_tree, wait_for
from tests.support.real_data import ROOT
from tests.support.s3 import seaweed_server
from tests.support.submitting import RAY

VERSION = os.environ.get("RAYCIPE_TEST_AUTOSCALER", "v2")
_MEMORY = 200 << 20


@dataclass
class AutoscaledCluster:
    dashboard: str

    def workers(self, alive=True):
        """By id, the resources of each node but the head. Without `alive`, of all that there have ever been."""
        nodes = state.list_nodes(address=self.dashboard)
        chosen = (node for node in nodes if not node.is_head_node and (node.state == "ALIVE" or not alive))
        return {node.node_id: node.resources_total for node in chosen}

    def nodes_of(self, actor_class, since=()):
        """Where such actors have run, other than on these nodes."""
        actors = state.list_actors(address=self.dashboard, limit=1000)
        return {actor.node_id for actor in actors if actor_class in actor.class_name} - {None, *since}

    def until_idle(self):
        wait_for(lambda: not self.workers(), "the autoscaler to take its nodes back", 120, pause=1)


def _config(port, node_types):
    # As an external provider, since the wheel lacks the file with this one's defaults.
    provider = {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": f"127.0.0.1:{port}",
        "head_node_id": FAKE_HEAD_NODE_ID,
        **dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True),
        "launch_multiple": True,
    }
    types = {FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}} | {
        name: {"resources": each | {"object_store_memory": _MEMORY}, "node_config": {}, "max_workers": most}
        for name, (each, most) in node_types.items()
    }
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    return {
        "cluster_name": "test",
        "provider": provider,
        "available_node_types": types,
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "max_workers": sum(most for _, most in node_types.values()),
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 0.2,
        **{key: {} for key in ("auth", "docker", "file_mounts")},
        **{f"{name}_commands": [] for name in commands},
        "cluster_synced_files": [],
    }


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def autoscaled_cluster(folder, node_types):
    """`node_types` has each one's resources, which the machine may lack, and how many may come. The store is on S3."""
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    port, dashboard_port = _free_port(), _free_port()
    cluster = AutoscaledCluster(f"http://127.0.0.1:{dashboard_port}")
    (folder / "cluster.yaml").write_text(yaml.safe_dump(_config(port, node_types)))
    command = (
        f"start --head --block --num-cpus=0 --port={port} --dashboard-host=127.0.0.1 --dashboard-port={dashboard_port} "
        f"--dashboard-agent-listen-port=0 --object-store-memory={_MEMORY} --autoscaling-config={folder}/cluster.yaml"
    )
    with ExitStack() as running:
        running.enter_context(seaweed_server(folder / "s3"))
        settings = {
            "HOME": running.enter_context(loopback_settings()),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "PATH": f"{Path(RAY).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_TMPDIR": running.enter_context(tempfile.TemporaryDirectory(prefix="ray")),  # short, for Unix sockets
            "RAYCIPE_STORE": STORE,
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": str(int(VERSION == "v2")),
            "RAY_enable_metrics_collection": "0",
            "RAY_enable_worker_prestart": "0",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
        }
        if VERSION == "v2":  # as `ray up` starts a head
            settings |= {"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID, "RAY_NODE_TYPE_NAME": FAKE_HEAD_NODE_TYPE}
        log = running.enter_context((folder / "head.log").open("w"))
        head = subprocess.Popen([RAY, *command.split()], cwd=ROOT, env=os.environ | settings, stdout=log, stderr=log)
        running.callback(head.wait)
        running.callback(kill_tree, head.pid)
        running.enter_context(environment({"RAY_API_SERVER_ADDRESS": cluster.dashboard}))

        def is_up():
            assert head.poll() is None, (folder / "head.log").read_text()
            with suppress(requests.ConnectionError, ConnectionError):
                return "Ray runtime started" in (folder / "head.log").read_text() and cluster.workers() == {}

        wait_for(is_up, "the head", pause=0.5)
        yield cluster
