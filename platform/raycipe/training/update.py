"""One optimiser update on a global batch, however it is cut among workers and accumulation steps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from raycipe.data.plan import shares
from raycipe.training.group import Group
from raycipe_models.corpus import StreamInfo
from raycipe_models.devices import has_fast_bfloat16
from raycipe_models.records import stream_rows, unnest, with_stream
from raycipe_models.schedules import Clock, OptimConfig
from raycipe_models.seeds import derive_seed
from raycipe_models.task import AnyTask, Batch


def with_noise(records: pa.Table, streams: Mapping[str, StreamInfo], scale: float, seed: int) -> pa.Table:
    """Gaussian, `scale` times each dimension's spread. A record's noise depends only on the seed and its id."""
    _, steps = unnest(records["sentence"])
    for name, info in streams.items():
        rows, counts = stream_rows(records, name)
        noise = np.empty_like(rows)
        ends = np.append(0, counts.cumsum())[steps.cumsum()]
        for id_, own in zip(records["id"].to_pylist(), np.split(noise, ends[:-1]), strict=True):
            np.random.default_rng(derive_seed(seed, name, id_)).standard_normal(dtype=np.float32, out=own)
        records = with_stream(records, name, rows + noise * (scale * np.asarray(info.std, np.float32)), counts)
    return records


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    return has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"


@dataclass(frozen=True)
class Prepared:
    """One worker's share of a global batch, collated: a batch for each accumulation step."""

    batches: list[Batch]
    rows: int


class _Losses(nn.Module):
    """DDP follows only what passes through `forward`."""

    def __init__(self, task: AnyTask) -> None:
        super().__init__()
        self.task = task

    def forward(
        self, batch: Batch | None, clock: Clock, context: Any, denominators: dict[str, float]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if batch is None:  # a worker with no rows must still take part in the reduction
            return next(weight for weight in self.task.parameters() if weight.requires_grad).sum() * 0, {}
        sums, weights = self.task.losses(batch, clock, context), self.task.loss_weights(clock)
        losses = {name: value / (denominators.get(name) or 1.0) for name, value in sums.items()}
        total = torch.stack([weights.get(name, 1.0) * loss for name, loss in losses.items()]).sum()
        return total, {name: loss.detach() for name, loss in {"total": total, **losses}.items()}


class Updater:
    def __init__(
        self,
        task: AnyTask,
        optim: OptimConfig,
        group: Group,
        *,
        accumulate: int = 1,
        precision: str = "float32",
        feature_noise: float = 0.0,
    ) -> None:
        self.feature_noise = feature_noise
        self.task, self.optim, self.group, self.accumulate = task, optim, group, accumulate
        self.bfloat16 = uses_bfloat16(precision, group.device)
        self.optimizer = task.make_optimizer(optim)
        self.losses: nn.Module = _Losses(task)
        if group.size > 1:
            # Looking for unused parameters also keeps DDP's buckets fixed, and with them the order of its sums:
            # otherwise a resumed run would round differently.
            self.losses = DistributedDataParallel(
                self.losses, broadcast_buffers=False, find_unused_parameters=True, gradient_as_bucket_view=True
            )

    def prepare(self, records: pa.Table | None, seed: int) -> Prepared:
        """May run ahead on another thread: it uses neither torch's generator nor the other workers."""
        if records is not None and self.feature_noise:
            records = with_noise(records, self.task.assets.streams, self.feature_noise, seed)
        batches = [self.task.collate(part, training=True, seed=seed) for part in self._parts(records)]
        if self.group.device.type == "cuda":
            batches = [batch.pin_memory() for batch in batches]
        return Prepared(batches, 0 if records is None else len(records))

    def backward(self, records: pa.Table | Prepared | None, clock: Clock, seed: int) -> dict[str, Tensor]:
        """Leave the global batch's gradients on every worker. Returns this worker's share of each loss."""
        batches = (records if isinstance(records, Prepared) else self.prepare(records, seed)).batches
        summaries = [part for parts in self.group.gather(list(map(self.task.summarize, batches))) for part in parts]
        denominators: Counter[str] = Counter()
        for summary in summaries:
            denominators.update(summary.denominators)
        context = self.task.begin_update([summary.shared for summary in summaries])

        self.task.zero_grad(set_to_none=True)
        totals: dict[str, Tensor] = {}
        device = self.group.device
        turns: Sequence[Batch | None] = batches if batches else (None,)
        for batch in turns:
            more_follow = bool(batches) and batch is not batches[-1]
            hold_reduction = more_follow and isinstance(self.losses, DistributedDataParallel)
            with self.losses.no_sync() if hold_reduction else nullcontext():  # type: ignore[operator]
                with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
                    total, losses = self.losses(batch and batch.to(device), clock, context, dict(denominators))
                (total * self.group.size).backward()  # DDP averages, and these shares must add up
            totals |= {name: totals.get(name, 0) + loss for name, loss in losses.items()}
        return totals

    def step(self, clock: Clock) -> None:
        if self.optim.clip_norm:
            nn.utils.clip_grad_norm_(self.task.parameters(), self.optim.clip_norm)
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = self.optim.lr_at(clock) * parameters.get("lr_scale", 1.0)
        self.optimizer.step()

    def _parts(self, records: pa.Table | None) -> Sequence[pa.Table]:
        parts, first = [], 0
        for size in filter(None, shares(0 if records is None else len(records), self.accumulate)):
            assert records is not None
            parts.append(records.slice(first, size))
            first += size
        return parts
