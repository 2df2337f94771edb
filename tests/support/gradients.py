"""Gradients of one global batch on several processes, without Ray."""

import os
import sys
from unittest import mock

import torch
from torch import distributed

from raycipe.data.corpus import corpus_of
from raycipe.data.plan import shares
from raycipe.training.group import Group
from raycipe.training.update import Updater
from raycipe_models.gepsan.task import Gepsan
from raycipe_models.schedules import Clock
from raycipe_models.svpc.task import Svpc


def gradients(config, dataset, rows, group):
    """With noise that depends on no worker's generator."""
    torch.manual_seed(0)
    task = config.task_type.create(config.model, corpus_of(dataset))
    sizes = shares(rows, group.size)
    part = dataset.pieces("train")[0].read(config.model.streams).slice(sum(sizes[: group.rank]), sizes[group.rank])
    updater = Updater(task, config.optim, group, accumulate=config.train.accumulate)
    with (
        mock.patch.object(Gepsan, "latent_noise", lambda self, like: torch.full_like(like, 0.5)),
        mock.patch.object(Svpc, "gumbel_noise", lambda self, like: torch.zeros_like(like)),
    ):
        updater.backward(part if len(part) else None, Clock(5, 4, 12), seed=0)
    grads = {name: torch.zeros_like(p) if p.grad is None else p.grad for name, p in task.named_parameters()}
    return grads | dict(task.named_buffers())


def _worker(rank, size, cases, dataset, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=size)
    group = Group.of_process_group(torch.device("cpu"))
    torch.save(
        {name: gradients(config, dataset, rows, group) for name, (config, rows) in cases.items()}, folder / f"{rank}.pt"
    )
    distributed.destroy_process_group()


def on_workers(size, cases, dataset, folder):
    """`cases` maps a name to `(config, rows)`. Returns, for each worker, each case's gradients."""
    torch.multiprocessing.spawn(_worker, (size, cases, dataset, folder), nprocs=size)
    return [torch.load(folder / f"{rank}.pt") for rank in range(size)]
