"""The model cases, against the machine's matrix-product peak. They need PyTorch alone: no Ray and no data."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean, median
from typing import Any

import pyarrow as pa
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from raycipe.benchmarks.config import BenchmarkConfig, Case
from raycipe.benchmarks.machine import chosen_device, peak_flops, seconds_of, torch_threads
from raycipe.benchmarks.workloads import WORKLOADS, Workload
from raycipe.training.average import WeightAverage
from raycipe.training.group import Group
from raycipe.training.update import Prepared, Updater, uses_bfloat16
from raycipe_models.schedules import Clock, OptimConfig
from raycipe_models.task import AnyTask, Batch, Decoding, generate

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
_MOST_BATCHES_A_ROUND = 30
_SAMPLED_SOFTMAX = 512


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


class GenerationStep:
    """From a batch in memory to sentences."""

    def __init__(self, task: AnyTask, workload: Workload, precision: str, approximate: bool = False) -> None:
        self.task, self.workload = task.eval(), workload
        self.decoding = Decoding(samples=workload.samples, bfloat16=precision == "bfloat16", approximate=approximate)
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


def model_cases(name: str, options: BenchmarkConfig) -> Iterator[Case]:
    """At the precision that the hardware chooses and, if that is not float32, also as `NAME-float32`."""
    model, action = name.split("-")
    workload, device = WORKLOADS[model], chosen_device(options.device)
    config = options.run_config(model)
    size = config.train.batch_size
    task = workload.model(config.task_type, config.model).to(device)
    first = workload.records(size, seed=0)

    def work_at(precision: str) -> Any:
        trains = action == "train"
        return TrainingStep(task, config.optim, precision) if trains else GenerationStep(task, workload, precision)

    precisions = {name: "float32"}
    if uses_bfloat16("auto", device):
        precisions = {name: "bfloat16", f"{name}-float32": "float32"}
    with torch_threads(options.threads):
        work = work_at("float32")
        flops = count_flops(partial(work, work.prepare(first)))
        for label, precision in precisions.items():
            work = work_at(precision)
            seconds = _seconds_a_batch(work, partial(workload.records, size), device, options.repeats)
            peak = peak_flops(device, precision, options.threads)
            details: dict[str, Any] = {
                "batch_size": size,
                "seconds_a_batch": median(seconds),
                "seconds_to_collate": seconds_of(partial(work.prepare, first), device),
                "gflop_a_batch": flops / 1e9,
                "peak_gflops": peak / 1e9,
            }
            if isinstance(work, GenerationStep):
                details["words_a_sentence"] = work.mean_words
            if options.profile:
                log.info("%s\n%s", label, _profile(partial(work, work.prepare(first)), device))
            rounds = [(size / taken, size * peak / flops) for taken in seconds]
            yield Case.of_rounds(label, "matrix-product peak", f"{workload.unit}/s", rounds, precision, **details)


def shortcut_case(name: str, options: BenchmarkConfig) -> Case:
    """A sampled softmax or approximate decoding against the exact way, taking turns on the same batches."""
    model, action, _ = name.split("-")
    workload, device, config = WORKLOADS[model], chosen_device(options.device), options.run_config(model)
    size, precision = config.train.batch_size, "bfloat16" if uses_bfloat16("auto", device) else "float32"

    def work(shortcut: bool) -> Any:
        sampled = {"sampled_softmax": _SAMPLED_SOFTMAX} if shortcut and action == "train" else {}
        task = workload.model(config.task_type, config.model.model_copy(update=sampled)).to(device)
        if action == "train":
            return TrainingStep(task, config.optim, precision)
        return GenerationStep(task, workload, precision, approximate=shortcut)

    def speed(side: Any, seed: int) -> float:
        return size / seconds_of(partial(side, side.prepare(workload.records(size, seed))), device)

    with torch_threads(options.threads):
        quick, exact = work(shortcut=True), work(shortcut=False)
        _, *rounds = [(speed(quick, seed), speed(exact, seed)) for seed in range(1 + options.repeats)]
    return Case.of_rounds(name, "the exact way", f"{workload.unit}/s", rounds, precision, batch_size=size)


def count_flops(work: Callable[[], None]) -> int:
    """Those of the matrix products. Fused LSTM and attention kernels would hide theirs, so they are turned off."""

    def added_product(total: Any, left: Any, right: Any, **_: Any) -> int:
        return 2 * left[0] * left[1] * right[1]

    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        torch.backends.cudnn.flags(enabled=False),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False, custom_mapping={torch.ops.aten.addmm_: added_product}) as counter,
    ):
        work()
    return counter.get_total_flops()


def _seconds_a_batch(work: Any, records: Callable[[int], pa.Table], device: torch.device, rounds: int) -> list[float]:
    """No batch is used twice, since real ones all differ in shape and some kernels are built anew for each."""
    seeds = iter(range(1, 1_000_000))

    def timed(count: int) -> float:
        batches = [work.prepare(records(next(seeds))) for _ in range(count)]
        return seconds_of(lambda: list(map(work, batches)), device) / count

    warming = timed(1)
    if device.type == "cuda":
        warming = min(timed(3), timed(3))
    count = min(max(1, round(ROUND_SECONDS / warming)), _MOST_BATCHES_A_ROUND)
    return [timed(count) for _ in range(rounds)]


def _profile(work: Callable[[], None], device: torch.device) -> str:
    with torch.profiler.profile() as profiler:
        seconds_of(work, device)
    orders = ["self_cpu_time_total", *["self_device_time_total"] * (device.type == "cuda")]
    operations = profiler.key_averages()
    return "\n".join(operations.table(order, row_limit=20, max_name_column_width=44) for order in orders)
