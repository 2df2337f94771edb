"""Machines made of Linux namespaces on one bridge, each with its own address, processes, sshd, home and /tmp."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from raycipe.cluster.local import SeaweedServer
from tests.support.processes import kill_tree, wait_for

BRIDGE, GATEWAY = "kitchen", "192.0.2.1"

# SSH passes on no variable. These two keep AWS's clients and Ray's statistics from looking beyond the hosts.
SSHD_CONFIG = """
HostKey {folder}/host_key
PidFile none
StrictModes no
PasswordAuthentication no
SetEnv AWS_EC2_METADATA_DISABLED=true RAY_USAGE_STATS_ENABLED=0
"""
BOOT = """
set -e
for folder in /tmp /dev/shm /run; do mount -t tmpfs tmpfs $folder; done
mount --bind {folder}/passwd /etc/passwd
hostname {name}
mkdir /run/sshd
/usr/sbin/sshd -f {folder}/sshd_config -E {folder}/sshd.log
touch {folder}/up
while true; do sleep 3600; done
"""


def run(command, *before):
    subprocess.run([*before, *command.split()], check=True)


def is_sealed():
    """Nothing that starts here may have a way out."""
    return set(psutil.net_if_addrs()) == {"lo"}


def make_bridge():
    for command in f"link add {BRIDGE} type bridge", f"addr add {GATEWAY}/24 dev {BRIDGE}", f"link set {BRIDGE} up":
        run(f"ip {command}")


def make_key(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file], check=True)


@dataclass
class Host:
    address: str
    home: Path
    pid: int

    @property
    def on_its_network(self):
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def cut_off(self):
        """Packets vanish both ways, so that no connection is told of its end."""
        rules = "".join(
            f'chain {hook} {{ type filter hook {hook} priority 0; {side} "eth0" drop; }}\n'
            for hook, side in [("input", "iifname"), ("output", "oifname")]
        )
        table = f"table inet cut {{\n{rules}}}\n"
        subprocess.run([*self.on_its_network, "nft", "-f", "-"], input=table, text=True, check=True)


@contextmanager
def host(folder, address, public_key):
    name, home = folder.name, folder / "home"
    make_key(folder / "host_key")
    files = {
        "sshd_config": SSHD_CONFIG.format(folder=folder),
        "passwd": f"root:x:0:0::{home}:/bin/bash\n" + Path("/etc/passwd").read_text().partition("\n")[2],
        "home/.ssh/authorized_keys": public_key,
        "home/.bashrc": f'export PATH="{Path(sys.executable).parent}:$PATH"\n',
        "home/ray_bootstrap_config.yaml": "provider: {type: local}\n",  # or Ray would ask which cloud this is
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    namespaces = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    boot = BOOT.format(folder=folder, name=name)
    machine = subprocess.Popen([*namespaces, "bash", "-c", boot], env={"PATH": os.environ["PATH"]})
    try:
        wait_for((folder / "up").exists, f"{name} to boot", 30)
        run(f"ip link add {name} type veth peer name eth0 netns {machine.pid}")
        run(f"ip link set {name} master {BRIDGE} up")
        made = Host(address, home, machine.pid)
        for command in "link set lo up", f"addr add {address}/24 dev eth0", "link set eth0 up":
            run(f"ip {command}", *made.on_its_network)
        run(f"ip route add default via {GATEWAY}", *made.on_its_network)  # Ray finds its own address by that route
        yield made
    finally:
        kill_tree(machine.pid)
        machine.wait()


class SeaweedOnHost(SeaweedServer):
    def __init__(self, host):
        super().__init__(host.home / "s3")
        self.host = host
        self.variables["AWS_ENDPOINT_URL"] = self.variables["AWS_ENDPOINT_URL"].replace("127.0.0.1", host.address)

    def command(self):
        return [
            *self.host.on_its_network,
            *(word.replace("127.0.0.1", self.host.address) for word in super().command()),
        ]
