"""The work that is timed: a bare training step, and generation for one batch."""

import dataclasses
from statistics import fmean

import pyarrow as pa

from raycipe.benchmarks.workloads import Workload
from raycipe.training.average import WeightAverage
from raycipe.training.group import Group
from raycipe.training.update import Prepared, Updater
from raycipe_models.schedules import Clock, OptimConfig
from raycipe_models.task import AnyTask, Batch, Decoding, generate


class TrainingStep:
    """From a batch in memory to updated and averaged weights, with no reading, logging or saving."""

    def __init__(self, task: AnyTask, optim: OptimConfig, precision: str) -> None:
        self.updater = Updater(task.train(), optim, Group(device=task.device), precision=precision)
        self.average = WeightAverage(task, optim.ema_decay)
        self.clock = Clock(step=1, steps_per_epoch=1_000, total_steps=100_000)

    def prepare(self, records: pa.Table) -> Prepared:
        return self.updater.prepare(records, seed=0)

    def __call__(self, batch: Prepared | pa.Table) -> None:
        self.updater.backward(batch, self.clock, seed=self.clock.step)
        self.updater.step(self.clock)
        self.average.update(self.clock.step)
        self.clock = dataclasses.replace(self.clock, step=self.clock.step + 1)


class Generation:
    """From a batch in memory to sentences."""

    def __init__(self, task: AnyTask, workload: Workload, precision: str) -> None:
        self.task, self.workload = task.eval(), workload
        self.decoding = Decoding(samples=workload.samples, bfloat16=precision == "bfloat16")
        if "collapse_repeats" in type(task.config).model_fields:
            # An untrained model repeats one word, and its sentences would seem short.
            task.config = task.config.model_copy(update={"collapse_repeats": False})
        self.mean_words = 0.0

    def prepare(self, records: pa.Table) -> Batch:
        return self.task.collate(records)

    def __call__(self, batch: Batch) -> None:
        with self.workload.real_endings(self.task):
            written = generate(self.task, batch.to(self.task.device), self.decoding)
        texts = (text for steps in written for step in steps for text in (step.sentence, *step.samples))
        self.mean_words = fmean(len(text.split()) for text in texts)
