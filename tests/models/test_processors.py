"""PyTorch picks its kernels when it starts, so these run in a process of their own."""

import os
import subprocess
import sys

from tests.support.real_data import ROOT

EVERY_TASK_IN_BFLOAT16 = """
import dataclasses, torch
from raycipe.benchmarks.models import TrainingStep
from raycipe.benchmarks.workloads import WORKLOADS
from raycipe.evaluation.generation import predict_records
from raycipe_models.catalog import task_paths, task_type
from raycipe_models.devices import has_fast_bfloat16
from raycipe_models.schedules import OptimConfig
from raycipe_models.task import Decoding
from tests.support.tiny_language_models import tiny_base

assert not has_fast_bfloat16("cpu")
for kind in map(task_type, task_paths()):
    config = kind.config_type.model_validate(kind.presets["tiny"]["model"] | tiny_base(kind.name))
    workload = WORKLOADS["svpc" if kind.predicts == "caption" else "gepsan"]
    workload = dataclasses.replace(workload, stream=(*config.streams, "video")[0], width=24)
    task, records = workload.model(kind, config), workload.records(2, seed=0)
    TrainingStep(task, OptimConfig(), "bfloat16")(records)
    assert all(weight.isfinite().all() for weight in task.parameters())
    assert len(predict_records(task.eval(), records, Decoding(bfloat16=True))) == 2
"""


def in_new_process(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_every_task_trains_and_writes_in_bfloat16_with_only_avx2():
    in_new_process(EVERY_TASK_IN_BFLOAT16, ONEDNN_MAX_CPU_ISA="AVX2", ATEN_CPU_CAPABILITY="avx2")


def test_no_kernel_needs_a_compiler_even_if_pytorch_was_imported_first():
    in_new_process(
        "import os; os.environ.pop('TORCH_DISABLE_NATIVE_JIT', None)\n"
        "import torch, raycipe_models.layers\n"
        "assert os.environ['TORCH_DISABLE_NATIVE_JIT'] == '1'\n"
        "assert not torch.backends.python_native.triton.enabled and not torch.backends.cuda.cudnn_sdp_enabled()"
    )
