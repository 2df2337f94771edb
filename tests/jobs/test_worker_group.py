import builtins

import pytest
from torch import distributed

from raycipe.cluster import ray_internals, worker_group
from raycipe.cluster.reservation import Reservation
from raycipe.errors import WorkersLost
from raycipe.training.train import pretrain
from tests.support.datasets import sample_dataset
from tests.support.training import tiny_config

pytestmark = pytest.mark.ray


@pytest.mark.skipif(distributed.is_nccl_available(), reason="needs a PyTorch without NCCL")
def test_an_error_at_start_up_is_shown_as_itself(ray_cluster, monkeypatch):
    monkeypatch.setattr(worker_group, "backend_for", lambda gpus: "nccl")
    with pytest.raises(WorkersLost, match=r"^they did not start: RuntimeError.*NCCL"):
        worker_group.run_on_workers(print, "broken", 1, Reservation(1, 0))


@pytest.mark.slow
def test_a_driver_does_without_the_private_parts_of_ray(ray_cluster, monkeypatch, tmp_path):
    real_import, refused = builtins.__import__, []

    def public_only(name, importer=None, *rest, **options):
        if importer is vars(ray_internals) and name not in ("ray", "ray.train.torch"):
            refused.append(name)
            raise ImportError(name)
        return real_import(name, importer, *rest, **options)

    config = tiny_config(sample_dataset(tmp_path, 20), **{"cluster.workers": 1, "train.max_steps": 2})
    monkeypatch.setattr(builtins, "__import__", public_only)
    assert pretrain(config, tmp_path).step == 2
    assert "ray.train.v2.api.data_parallel_trainer" in refused
    assert (ray_internals.has_autoscaler(), ray_internals.is_draining("any")) == (True, False)
