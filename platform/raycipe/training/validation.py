"""Validation on all workers, each generating for some of the batches and scoring some of the records."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property

import pyarrow as pa
import torch

from raycipe.evaluation.generation import predict_records
from raycipe.evaluation.validation import ValidationScorer
from raycipe.training.group import Group
from raycipe.training.job import Job
from raycipe_models.task import AnyTask


class Validator:
    def __init__(self, job: Job, task: AnyTask, group: Group, cleanup: ExitStack) -> None:
        self.config, self.task, self.group = job.config.validation, task, group
        self.pieces = job.validation_pieces()
        self.scorer = None
        if self.pieces and self.config.generates:
            scorer = ValidationScorer(
                job.dataset,
                self.pieces,
                task,
                metric=self.config.metric,
                verbs=job.verbs,
                seed=self.config.seed,
                workers=group,
            )
            self.scorer = cleanup.enter_context(scorer)

    @cached_property
    def floors(self) -> dict[str, dict[str, float]]:
        """Every worker must ask for them, at the same point."""
        return self.scorer.floors() if self.scorer else {}

    def __call__(self) -> dict[str, float]:
        """The same metrics on every worker."""
        losses, predictions = [], []
        self.task.eval()
        for records in self._batches():
            with torch.no_grad():
                batch = self.task.collate(records, seed=self.config.seed).to(self.group.device)
                losses.append(self.task.validation_losses(batch))
            if self.config.generates:
                predictions += predict_records(self.task, records, self.config.decoding)
        self.task.train()

        gathered = self.group.gather((losses, predictions))
        metrics = {}
        for name in self.task.validation_loss_names:
            pairs = [batch[name] for batches, _ in gathered for batch in batches if name in batch]
            if count := sum(count for _, count in pairs):
                metrics[name] = sum(total for total, _ in pairs) / count
        if self.scorer:
            metrics |= self.scorer.score(prediction for _, part in gathered for prediction in part)
        return self.group.gather(metrics)[0]

    def _batches(self) -> Iterator[pa.Table]:
        """A contiguous share of the batches, so that a worker reads few shards."""
        size = self.config.batch_size
        starts = [(index, first) for index, piece in enumerate(self.pieces) for first in range(0, len(piece), size)]
        low, high = (len(starts) * rank // self.group.size for rank in (self.group.rank, self.group.rank + 1))
        held, table = None, None
        for index, first in starts[low:high]:
            if table is None or index != held:
                held, table = index, self.pieces[index].read(self.task.config.streams)
            yield table.slice(first, size)
