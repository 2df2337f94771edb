from math import inf

import pytest

from raycipe.cluster.resources import Capacity, Resources
from raycipe.errors import UserError

HEAD, GPU_NODE, IDLE_HEAD = Resources(cpus=4, gpus=0), Resources(cpus=8, gpus=2), Resources(0, 0)


@pytest.mark.parametrize(("cpus", "gpus", "fitting"), [(1, 1, 6), (1, 0.4, 12), (5, 1, 3), (9, 0, 0), (1, 0, 28)])
def test_a_worker_must_fit_on_one_node_and_one_gpu(cpus, gpus, fitting):
    assert Capacity([HEAD, *[GPU_NODE] * 3]).workers_that_fit(cpus, gpus) == fitting


def test_a_refusal_gives_the_numbers():
    with pytest.raises(UserError, match=r"2 worker.* 1 GPU each.* 4 CPU and 0 GPU"):
        Capacity([HEAD]).require(2, 1, 1)
    with pytest.raises(UserError, match=r"at most 8 GPU \(by RAYCIPE_MAX_CPUS and RAYCIPE_MAX_GPUS\), where 8"):
        Capacity([IDLE_HEAD], Resources(inf, 8)).require(9, 1, 1)


def test_gpus_that_can_come_make_a_gpu_job_even_on_a_head_with_cpus():
    capacity = Capacity([HEAD], Resources(96, 8))
    assert (capacity.gpus_per_worker(None), capacity.gpus_per_worker(0)) == (1, 0)
    assert (capacity.default_workers(1, 1), capacity.default_workers(1, 0)) == (8, 96)


def test_an_unknown_limit_refuses_nothing_and_bounds_what_is_asked_by_default():
    unknown = Resources(inf, inf)
    Capacity([IDLE_HEAD], unknown).require(1000, 4, 1)
    assert Capacity([IDLE_HEAD], unknown).default_workers(1, 1) == 8
    assert Capacity([GPU_NODE] * 6, unknown).default_workers(1, 1) == 12


@pytest.mark.parametrize("gpus", [0, 1, 2, 8])
@pytest.mark.parametrize("workers", [1, 2, 3, 7])
def test_the_workers_of_one_machine_fit_however_many_gpus_it_has(gpus, workers):
    machine = Capacity([Resources(16, gpus)])
    share = machine.gpus_per_worker(None, workers)
    assert machine.workers_that_fit(1, share) >= workers
    assert (share > 0, share == 1) == (gpus > 0, gpus >= workers)
