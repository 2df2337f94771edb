"""Speed, as ratios to baselines that are measured on the same machine in the same run."""

import logging
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from raycipe.benchmarks.config import (
    CASES,
    LANGUAGE_MODEL_CASES,
    LONG_CASES,
    MODEL_CASES,
    PLATFORM_CASES,
    SHORTCUT_CASES,
    BenchmarkConfig,
    BenchmarkResult,
    Case,
)
from raycipe.benchmarks.machine import chosen_device, describe
from raycipe.benchmarks.models import model_cases, shortcut_case
from raycipe.errors import UserError
from raycipe.storage.configs import validated
from raycipe.storage.store import StoreLike

log = logging.getLogger(__name__)


def benchmark(cases: str | Sequence[str] = (), store: StoreLike = None, **options: Any) -> BenchmarkResult:
    """Time these cases; by default all but the long ones. `options` are the fields of `BenchmarkConfig`."""
    config = validated(BenchmarkConfig, options)
    names = _chosen([cases] if isinstance(cases, str) else cases)
    hardware = describe(chosen_device(config.device), config.threads)
    results = []
    for case in _timed(names, config, store):
        log.info("%s: %.4g %s", case.name, case.speed, case.unit)
        results.append(case)
    return BenchmarkResult(hardware=hardware, cases=results)


def _chosen(names: Sequence[str]) -> list[str]:
    available = CASES if find_spec("ray") else MODEL_CASES + LANGUAGE_MODEL_CASES
    for name in names:
        if name not in CASES:
            raise UserError(f"unknown case {name!r}; choose from: {', '.join(CASES)}")
        if name not in available:
            raise UserError(f"the case {name} needs Ray. Install Raycipe, or choose from: {', '.join(available)}")
    return [name for name in available if (name in names if names else name not in LONG_CASES)]


def _timed(names: Sequence[str], config: BenchmarkConfig, store: StoreLike) -> Iterator[Case]:
    log.info("Timing %s", ", ".join(names))
    for name in names:
        if name in SHORTCUT_CASES:
            yield shortcut_case(name, config)
        elif name in MODEL_CASES:
            yield from model_cases(name, config)
        elif name in LANGUAGE_MODEL_CASES:
            from raycipe.benchmarks.language_models import language_model_case

            yield language_model_case(name, config)
    if set(names) & set(PLATFORM_CASES):
        yield from _platform_cases(names, config, store)


def _platform_cases(names: Sequence[str], config: BenchmarkConfig, store: StoreLike) -> Iterator[Case]:
    from raycipe.benchmarks.feeding import input_case
    from raycipe.benchmarks.inference import infer_case, key_frames_case
    from raycipe.benchmarks.scale import scale_cases
    from raycipe.benchmarks.scratch import scratch_store
    from raycipe.benchmarks.training import TrainingCases
    from raycipe.benchmarks.waits import prepare_case, start_up_case
    from raycipe.cluster.connection import connect

    with scratch_store(store) as scratch:
        if "input" in names:
            yield input_case(config, scratch)
        training = TrainingCases(config, scratch)
        on_the_cluster = {"scaling": training.scaling, "overhead": training.overhead}
        if wanted := [case for name, case in on_the_cluster.items() if name in names]:
            with connect():
                yield from (case() for case in wanted)
        if "infer" in names:
            yield infer_case(config, scratch)
        if "infer-key-frames" in names:
            yield key_frames_case(config, scratch)
        if "prepare" in names:
            yield prepare_case(config, scratch)
        if "start-up" in names:
            yield start_up_case(config, scratch)
        if "scale" in names:
            yield from scale_cases(config, scratch)
