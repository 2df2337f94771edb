"""How Ray Train's workers find each other.

Ray's controller process imports this module. Ray's own `TorchConfig` would have it import PyTorch too, which adds
seconds to every start, and would open the rendezvous on every network interface.
"""

import os
import signal
import socket
from dataclasses import dataclass
from datetime import timedelta
from threading import Event
from typing import Any

import psutil
import ray
from ray.train.backend import Backend, BackendConfig

SIGTERM_SEEN = Event()
"""In a worker. Training runs on a second thread there, which could not catch the signal."""
_TIMEOUT = timedelta(minutes=30)
_RENDEZVOUS: list[socket.socket] = []


def _catch_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: SIGTERM_SEEN.set())


def _listen() -> tuple[str, int]:
    address = ray.util.get_node_ip_address()
    _RENDEZVOUS.append(socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET))
    return _RENDEZVOUS[-1].getsockname()[:2]


def _join(address: tuple[str, int], backend: str, rank: int, size: int) -> None:
    from torch import distributed

    # Gloo would go by the host name, which on many machines stands for a loopback address.
    for interface, addresses in psutil.net_if_addrs().items():
        if ray.util.get_node_ip_address() in (each.address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    listener = _RENDEZVOUS.pop().detach() if rank == 0 else None
    store = distributed.TCPStore(*address, size, rank == 0, _TIMEOUT, master_listen_fd=listener)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_TIMEOUT)


class _ProcessGroup(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        address, size = worker_group.execute_single(0, _listen), len(worker_group)
        backend = backend_config.backend
        ray.get([worker_group.execute_single_async(rank, _join, address, backend, rank, size) for rank in range(size)])
        worker_group.execute(_catch_sigterm)


@dataclass
class ProcessGroupConfig(BackendConfig):
    backend: str

    @property
    def backend_cls(self) -> type[Backend]:
        return _ProcessGroup
