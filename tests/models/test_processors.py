"""PyTorch picks its kernels when it starts, so these run in a process of their own."""

import os
import subprocess
import sys

from tests.support.real_data import ROOT

EVERY_TASK_IN_BFLOAT16 = """
from raycipe.benchmarks.models import TrainingStep
from raycipe.evaluation.generation import predict_records
from raycipe_models.catalog import task_paths
from raycipe_models.devices import has_fast_bfloat16
from raycipe_models.task import Decoding
from tests.support.toys import Toy

assert not has_fast_bfloat16("cpu")
for toy in map(Toy, task_paths()):
    task, records = toy.task, toy.records()[:2]
    TrainingStep(task, toy.optim, "bfloat16")(records)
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
