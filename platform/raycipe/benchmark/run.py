"""Speed, as ratios to baselines that are measured on the same machine in the same run."""

import logging
from collections.abc import Sequence
from typing import Any

from raycipe.benchmark.hardware import chosen_device, describe
from raycipe.benchmark.models import model_cases
from raycipe.benchmark.options import MODEL_CASES, BenchmarkConfig
from raycipe.benchmark.result import BenchmarkResult, Case
from raycipe.errors import UserError
from raycipe.runtime.configs import validated
from raycipe.runtime.store import StoreLike

log = logging.getLogger(__name__)


def benchmark(cases: str | Sequence[str] = (), store: StoreLike = None, **options: Any) -> BenchmarkResult:
    """`options` are the fields of `BenchmarkConfig`."""
    config = validated(BenchmarkConfig, options)
    names = [cases] if isinstance(cases, str) else list(cases) or list(MODEL_CASES)
    if unknown := [name for name in names if name not in MODEL_CASES]:
        raise UserError(f"unknown case {unknown[0]!r}; choose from: {', '.join(MODEL_CASES)}")
    hardware = describe(chosen_device(config.device), config.threads)
    results: list[Case] = []
    for name in names:
        log.info("Timing %s", name)
        results += model_cases(name, config)
    return BenchmarkResult(hardware=hardware, cases=results)
