"""What the benchmark runs on, and how fast that multiplies matrices."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from raycipe.benchmarks.config import Hardware
from raycipe.errors import UserError
from raycipe_models.layers import linear

_PEAK_SIDE = {"cpu": 1536, "cuda": 8192}
_PEAK_TRIES = 6


def chosen_device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if (spelled_out := "cuda:0" if name == "cuda" else name) not in present:
        raise UserError(f"PyTorch finds no device {name!r} here; choose from: {', '.join(present)}")
    return torch.device(spelled_out)


def describe(device: torch.device, threads: int) -> Hardware:
    cpu, cores = platform.processor() or platform.machine(), os.cpu_count() or 1
    if platform.system() == "Linux":
        cores = len(os.sched_getaffinity(0))
        named = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        cpu = named[1] if named else cpu
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else None
    return Hardware(cpu=cpu, cores=cores, gpu=gpu, threads=threads, torch=torch.__version__)


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    """By the wall clock, until the device has finished too."""

    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    started = now()
    work()
    return now() - started


@cache
def peak_flops(device: torch.device, precision: str, threads: int) -> float:
    """The best of a few large matrix products, in operations a second."""
    side = _PEAK_SIDE[device.type]
    left, right = torch.randn(2, side, side, device=device, dtype=getattr(torch, precision))
    with torch_threads(threads):
        return 2 * side**3 / min(seconds_of(lambda: linear(left, right), device) for _ in range(_PEAK_TRIES))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
