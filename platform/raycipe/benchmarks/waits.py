"""The waits before training: the cases `prepare` and `start-up`."""

import json
import random
import time
from statistics import median

from raycipe.benchmarks.config import BenchmarkConfig, Case
from raycipe.benchmarks.machine import torch_threads
from raycipe.benchmarks.processes import run_raycipe
from raycipe.benchmarks.scratch import kind_of
from raycipe.benchmarks.workloads import WORKLOADS
from raycipe.data.options import DEFAULT_ENCODER, PrepareConfig
from raycipe.data.preparation.prepare import prepare
from raycipe.inference.frame_classifier import COMMON_INGREDIENTS
from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run
from raycipe.storage.store import Store, fresh_name

DEFAULT_RECIPES = 500
_WARMING_RECIPES = 10


def prepare_case(options: BenchmarkConfig, store: Store) -> Case:
    """In this process, with the default encoder in int8 and in floating point by turns."""

    def speeds(count: int, seed: int) -> tuple[float, float]:
        (source := store.root / f"recipes-{seed}.jsonl").write_bytes(_recipe_lines(count, seed))

        def speed(int8: bool) -> float:
            config = PrepareConfig(
                sources=(str(source),), encoder=DEFAULT_ENCODER, int8=int8, min_steps=1, workers=0, gpus_per_worker=0
            )
            started = time.perf_counter()
            prepare(config, store)
            return count / (time.perf_counter() - started)

        return speed(int8=True), speed(int8=False)

    recipes = options.recipes or DEFAULT_RECIPES
    with torch_threads(options.threads):
        speeds(_WARMING_RECIPES, seed=0)
        rounds = [speeds(recipes, seed) for seed in range(1, 1 + options.repeats)]
    return Case.of_rounds("prepare", "--no-int8", "recipes/s", rounds, "int8", store=kind_of(store), recipes=recipes)


def _recipe_lines(count: int, seed: int) -> bytes:
    """Steps of real lengths, in words that a pretrained tokenizer knows."""
    generator, words = random.Random(seed), " ".join(COMMON_INGREDIENTS).split()
    recipes = (
        {
            "title": recipe.id,
            "ingredients": generator.choices(COMMON_INGREDIENTS, k=len(recipe.ingredients)),
            "directions": [" ".join(generator.choices(words, k=len(step.tokens))) for step in recipe.steps],
        }
        for recipe in WORKLOADS["gepsan"].procedures(count, seed)
    )
    return "\n".join(map(json.dumps, recipes)).encode()


def start_up_case(options: BenchmarkConfig, store: Store) -> Case:
    """From `raycipe pretrain` to the end of its first step, on prepared data: on a Ray that it starts, and without."""
    data = prepare(PrepareConfig(sources=("sample",), workers=0), store).name

    def seconds(workers: int) -> float:
        name, started = fresh_name("start-up"), time.time()
        flags = f"--data {data} --name {name} --workers {workers} --max-steps 1 --train.log_every 1 --val-limit 1"
        run_raycipe(f"pretrain {flags}", store)
        return read_metrics(Run.named(name, store))[0]["time"] - started

    times = [(seconds(workers=1), seconds(workers=0)) for _ in range(options.repeats)]
    on_ray, without = map(median, zip(*times, strict=True))
    rounds = [(60 / ours, 60 / bare) for ours, bare in times]
    return Case.of_rounds("start-up", "--workers 0", "starts/min", rounds, seconds=on_ray, seconds_without_ray=without)
