"""Running the loop on Ray Train workers."""

import logging
import signal
import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch
from ray.train.torch.config import TorchConfig, _TorchBackend
from torch import distributed

from raycipe.data.stream import stream_units
from raycipe.errors import user_error_in
from raycipe.training.group import Group
from raycipe.training.job import Job
from raycipe.training.loop import fit
from raycipe.training.placement import Placement

_RENDEZVOUS: list[socket.socket] = []


def _listen() -> tuple[str, int]:
    address = ray.util.get_node_ip_address()
    _RENDEZVOUS.append(socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET))
    return _RENDEZVOUS[-1].getsockname()[:2]


def _join(address: tuple[str, int], backend: str, rank: int, size: int, seconds: int) -> None:
    timeout = timedelta(seconds=seconds)
    listener = _RENDEZVOUS.pop().detach() if rank == 0 else None
    store = distributed.TCPStore(*address, size, rank == 0, timeout, master_listen_fd=listener)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)


class _NodeBoundBackend(_TorchBackend):
    """Ray's backend, but the rendezvous listens on the node's own address: torch's default is every interface."""

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        address, size = worker_group.execute_single(0, _listen), len(worker_group)
        settings = (address, backend_config.backend)
        ray.get(
            [
                worker_group.execute_single_async(rank, _join, *settings, rank, size, backend_config.timeout_s)
                for rank in range(size)
            ]
        )


@dataclass
class _NodeBoundConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[_NodeBoundBackend]:
        return _NodeBoundBackend


def _work(settings: dict[str, Any]) -> None:
    job: Job = settings["job"]
    if job.run.is_superseded():  # Ray restarted the workers after the fence stopped them
        return
    device = ray.train.torch.get_device() if settings["gpus"] else torch.device("cpu")
    fit(job, Group.of_process_group(device), settings["threads"], stream_units)


def fit_on_workers(job: Job, placement: Placement) -> None:
    """Ray Train restarts lost workers; they find the latest checkpoint in the store themselves."""
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    resources = {"CPU": placement.cpus} | ({"GPU": placement.gpus} if placement.gpus else {})
    scratch = job.run.root / "ray"
    trainer = ray.train.torch.TorchTrainer(
        _work,
        train_loop_config={"job": job, "threads": placement.threads, "gpus": placement.gpus},
        # NCCL refuses two workers on one GPU.
        torch_config=_NodeBoundConfig(backend="nccl" if placement.gpus == 1 else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=placement.workers, use_gpu=placement.gpus > 0, resources_per_worker=resources
        ),
        run_config=ray.train.RunConfig(
            name=f"attempt-{job.run.attempt}",
            storage_path=str(scratch),
            failure_config=ray.train.FailureConfig(max_failures=job.config.cluster.max_failures),
        ),
    )
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        trainer.fit()
    except SystemExit:  # Ray Train's own handler of Ctrl-C would exit as if all were well
        raise KeyboardInterrupt from None
    except ray.train.TrainingFailedError as failure:
        job.run.check_fence()
        for error in getattr(failure, "worker_failures", {}).values():
            if cause := user_error_in(error):
                raise cause from None
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)
        (scratch / f"attempt-{job.run.attempt}").delete()
