import pytest

from raycipe.errors import UserError
from raycipe.runtime.resources import Capacity, NodeGroup

HEAD, GPU_NODES = NodeGroup(cpus=4, gpus=0), NodeGroup(cpus=8, gpus=2, count=3)


@pytest.mark.parametrize(
    ("cpus", "gpus", "spare", "fitting"),
    [(1, 1, 1, 6), (1, 0.4, 1, 12), (5, 1, 1, 3), (9, 0, 0, 0), (1, 0, 0, 28), (1, 0, 1, 27)],
)
def test_a_worker_must_fit_on_one_node_and_one_gpu(cpus, gpus, spare, fitting):
    assert Capacity([HEAD, GPU_NODES]).workers_that_fit(cpus, gpus, spare) == fitting


def test_a_refusal_gives_the_numbers():
    with pytest.raises(UserError, match=r"2 worker.* 1 GPU each.* 4 CPU and 0 GPU"):
        Capacity([HEAD]).require(2, 1, 1)
