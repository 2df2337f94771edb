"""The case `input`: shards to collated batches through Ray Data, with no model to wait for."""

import time
from contextlib import nullcontext
from itertools import islice, pairwise

from raycipe.benchmarks.config import BenchmarkConfig, Case
from raycipe.benchmarks.machine import torch_threads
from raycipe.benchmarks.processes import ProcessTree
from raycipe.benchmarks.scratch import kind_of, write_dataset
from raycipe.benchmarks.workloads import WORKLOADS
from raycipe.cluster.connection import is_connected, private_cluster
from raycipe.data.dataset import rebatch
from raycipe.data.plan import Plan, Position
from raycipe.data.stream import stream_units
from raycipe.storage.store import Store

GPU_APPETITE = 3_000
"""Recipes a second."""
DEFAULT_RECIPES = 4_096
_EPOCHS_A_ROUND = 5


def input_case(options: BenchmarkConfig, store: Store) -> Case:
    """By the processor time of every process, Ray's own included, and so on a Ray of this machine alone."""
    workload = WORKLOADS["gepsan"]
    config = options.run_config(workload.task)
    task = workload.model(config.task_type, config.model)
    dataset = write_dataset(workload, options.recipes or DEFAULT_RECIPES, store)
    plan = Plan(dataset.pieces("train"), config.seed, config.train.batch_size, workers=1)
    round_steps, round_rows = _EPOCHS_A_ROUND * plan.steps_per_epoch, _EPOCHS_A_ROUND * plan.rows
    # The first round starts the readers. The last is not timed either, since its shards were read ahead.
    stretch = (Position(), (options.repeats + 2) * round_steps, 0)
    marks = []
    with nullcontext() if is_connected() else private_cluster(), torch_threads(1):
        processes = ProcessTree()
        batches = rebatch(stream_units(plan.units(*stretch), config.model.streams), plan.sizes(*stretch))
        for _ in range(options.repeats + 2):
            for records in islice(batches, round_steps):
                task.collate(records, training=True)
            marks.append((processes.sample(), time.perf_counter()))
    del marks[-1]
    return Case.of_rounds(
        "input",
        "what one GPU takes",
        "recipes/s a core",
        [(round_rows / (after - before), GPU_APPETITE) for (before, _), (after, _) in pairwise(marks)],
        store=kind_of(store),
        batch_size=plan.batch_size,
        recipes_a_second_in_all=options.repeats * round_rows / (marks[-1][1] - marks[0][1]),
    )
