"""Running a function once on Ray Train workers that have joined one PyTorch process group.

Ray's controller process imports this module. Ray's own `TorchConfig` would have it import PyTorch too, which adds
seconds to every start, and would open the rendezvous on every network interface.
"""

import gc
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import timedelta
from threading import Event
from typing import TYPE_CHECKING, Any

import psutil
import ray
import ray.train
from ray.train.backend import Backend, BackendConfig

from raycipe.cluster import ray_internals
from raycipe.cluster.connection import environment, private_cores
from raycipe.cluster.cuda import require_cuda
from raycipe.cluster.reservation import Reservation
from raycipe.errors import WorkersLost

if TYPE_CHECKING:
    import torch

SIGTERM_SEEN = Event()
"""In a worker. The function runs on a second thread there, which could not catch the signal."""
_TIMEOUT = timedelta(minutes=30)
_RENDEZVOUS: list[socket.socket] = []
TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # each worker watches its own node
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def backend_for(gpus: float) -> str:
    return "nccl" if gpus == 1 else "gloo"  # NCCL cannot share a GPU


def take_device(gpus: float) -> "torch.device":
    """In a worker: its own GPU, made current and checked, or else the CPU."""
    import torch

    if not gpus:
        return torch.device("cpu")
    from ray.train.torch import get_device

    device = get_device()
    require_cuda(device.index)
    return device


def run_on_workers(
    work: Callable[[], None],
    name: str,
    workers: int,
    reservation: Reservation,
    *,
    spread: bool = False,
    timeout: timedelta = _TIMEOUT,
) -> bool:
    """False if another job took the room first. Raises a worker's `UserError`, or else `WorkersLost`."""
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    # Ray's versions differ in the kinds of failure that they would try again.
    limits = {"max_failures", "controller_failure_limit", "max_preemption_failures"}
    no_retries: Any = {field.name: 0 for field in fields(ray.train.FailureConfig) if field.name in limits}
    on_interrupt = signal.getsignal(signal.SIGINT)
    # Ray Train's own files are of no use afterwards, so they stay out of the store.
    with environment(TRAIN_SETTINGS), tempfile.TemporaryDirectory(prefix="raycipe-") as scratch:
        trainer = ray_internals.lean_trainer(
            lambda: work(),
            _ProcessGroupConfig(backend_for(reservation.gpus), timeout),
            can_grow=not private_cores(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers,
                use_gpu=reservation.gpus > 0,
                resources_per_worker=reservation.resources,
                placement_strategy="SPREAD" if spread else "PACK",
            ),
            run_config=ray.train.RunConfig(
                name=name, storage_path=scratch, failure_config=ray.train.FailureConfig(**no_retries)
            ),
        )
        try:
            trainer.fit()
        except SystemExit:  # Ray Train's own handler of Ctrl-C would exit as if all were well
            raise KeyboardInterrupt from None
        except ray.train.TrainingFailedError as failure:
            if ray_internals.is_start_timeout(getattr(failure, "controller_failure", None)):
                return False
            raise _cause_of(failure) from failure
        finally:
            if signal.getsignal(signal.SIGINT) is not on_interrupt:
                signal.signal(signal.SIGINT, on_interrupt)
    return True


def _cause_of(failure: Exception) -> Exception:
    at_start = getattr(failure, "controller_failure", None)
    errors = [at_start] if at_start else list(getattr(failure, "worker_failures", {}).values())
    if mistake := next(filter(None, map(ray_internals.user_error_in, errors)), None):
        return mistake
    if at_start:
        said = getattr(at_start, "cause", None) or at_start  # a task's error, without Ray's traceback
        return WorkersLost(f"they did not start: {said!r:.300}\n{failure}")
    raised = list(map(ray_internals.raised_by_worker, errors))
    # The others' errors only echo a death.
    summary = repr(raised[0])[:300] if raised and all(raised) else "a worker or its node died"
    return WorkersLost(f"{summary}\n{failure}")


def _catch_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: SIGTERM_SEEN.set())


def _listen() -> tuple[str, int]:
    address = ray.util.get_node_ip_address()
    _RENDEZVOUS.append(socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET))
    return _RENDEZVOUS[-1].getsockname()[:2]


def _import_pytorch() -> None:
    """The collector would search the growing heap again and again, for a fifth of the time."""
    gc.disable()
    try:
        import torch._dynamo  # noqa: F401 (every optimiser imports it)
    finally:
        gc.freeze()
        gc.enable()


def _join(address: tuple[str, int], config: "_ProcessGroupConfig", rank: int, size: int) -> None:
    _import_pytorch()
    from torch import distributed

    # Gloo would go by the host name, which on many machines stands for a loopback address.
    for interface, addresses in psutil.net_if_addrs().items():
        if ray.util.get_node_ip_address() in (each.address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    listener = _RENDEZVOUS.pop().detach() if rank == 0 else None
    store = distributed.TCPStore(*address, size, rank == 0, config.timeout, master_listen_fd=listener)
    distributed.init_process_group(config.backend, store=store, rank=rank, world_size=size, timeout=config.timeout)


class _ProcessGroup(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        address, size = worker_group.execute_single(0, _listen), len(worker_group)
        group = address, backend_config
        ray.get([worker_group.execute_single_async(rank, _join, *group, rank, size) for rank in range(size)])
        worker_group.execute(_catch_sigterm)


@dataclass
class _ProcessGroupConfig(BackendConfig):
    backend: str
    timeout: timedelta

    @property
    def backend_cls(self) -> type[Backend]:
        return _ProcessGroup
