"""The case `scale`: the real commands on the synthetic sample, and on ten times as much of it."""

from collections.abc import Iterator

from raycipe.benchmarks.config import BenchmarkConfig, Case
from raycipe.benchmarks.processes import run_raycipe
from raycipe.benchmarks.scratch import kind_of
from raycipe.cluster.ray_internals import machine_cores
from raycipe.storage.store import Store

FACTOR = 10
DEFAULT_RECIPES = 5_000
_BATCH_SIZE = 128


def scale_cases(options: BenchmarkConfig, store: Store) -> Iterator[Case]:
    """Each command gets its own process and Ray on this machine, so that all its memory can be seen."""
    recipes = options.recipes or DEFAULT_RECIPES
    training = f"--preset tiny --train.epochs 1 --train.batch_size {options.batch_size or _BATCH_SIZE} --val-limit 100"
    actors = f"--workers {machine_cores()}"  # by default the smaller size would start no Ray, and seem quicker
    commands = {
        "scale-prepare": "prepare --source sample:{size} --encoder hashing --name sample-{size} " + actors,
        "scale-train": "pretrain --data sample-{size} " + training,
    }
    for name, command in commands.items():
        small, large = (run_raycipe(command.format(size=size), store) for size in (recipes, FACTOR * recipes))
        yield Case.of_rounds(
            name,
            "a tenth of the data",
            "recipes/s",
            [(FACTOR * recipes / large.seconds, recipes / small.seconds)],
            store=kind_of(store),
            recipes=FACTOR * recipes,
            peak_megabytes=large.peak_bytes / 1e6,
            memory_growth=large.peak_bytes / small.peak_bytes,
            time_growth=large.seconds / small.seconds,
            cpu_time_growth=large.cpu_seconds / small.cpu_seconds,
        )
