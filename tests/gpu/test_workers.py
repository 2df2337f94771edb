"""Workers on this machine's GPUs: NCCL alone, and then whole jobs where Ray is installed."""

import json
import os
import subprocess
import sys
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from raycipe.cluster.cuda import require_cuda

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")


def test_the_check_of_a_node_passes():
    assert require_cuda() == torch.cuda.get_device_name()


def average_gradients(rank, size, folder):
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.cuda.set_device(rank)
    rendezvous = f"file://{folder}/rendezvous"
    distributed.init_process_group("nccl", rendezvous, timedelta(seconds=60), world_size=size, rank=rank)
    layer = DistributedDataParallel(torch.nn.Linear(1, 1).cuda())
    layer(torch.full((1, 1), rank + 1.0).cuda()).backward()
    assert layer.module.weight.grad.item() == pytest.approx((size + 1) / 2)
    distributed.destroy_process_group()


def test_nccl_averages_gradients_over_all_gpus(tmp_path):
    size = torch.cuda.device_count()
    torch.multiprocessing.spawn(average_gradients, (size, tmp_path), nprocs=size)


def raycipe(*words):
    command = [sys.executable, "-m", "raycipe", *map(str, words), "--json"]
    done = subprocess.run(command, env=os.environ | {"RAY_ADDRESS": "local"}, capture_output=True, timeout=200)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return json.loads(done.stdout)


@needs_ray
def test_doctor_computes_and_reduces(tmp_path):
    checks = {each["check"]: each["detail"] for each in raycipe("doctor", "--store", tmp_path)["checks"]}
    assert torch.cuda.get_device_name() in checks["gpus"]
    assert checks["reduction"].endswith("nccl")


@needs_ray
def test_the_readmes_config_trains_on_two_workers(tmp_path):
    config = Path(__file__).parents[2] / "jobs/configs/pretrain_recipes.yaml"
    flags = ["--data", "sample:200", "--workers", 2, "--max-steps", 5, "--val-limit", 8, "--store", tmp_path]
    assert raycipe("pretrain", "--config", config, *flags)["step"] == 5
