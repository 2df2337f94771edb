import numpy as np
import pytest

from raycipe.data.plan import EVEN_ORDERS, balanced_order


@pytest.mark.parametrize(
    ("name", "order"), [("stratified", [4, 3, 7, 1, 2, 0, 5, 6]), ("balanced", [0, 5, 4, 2, 1, 6, 3, 7])]
)
def test_a_stored_run_gets_the_order_that_it_began_with(name, order):
    lengths = np.array([5.0, 40, 9, 12, 3, 30, 7, 7])
    assert EVEN_ORDERS[name](lengths, np.random.default_rng(1)).tolist() == order


@pytest.mark.parametrize("seed", range(5))
def test_the_balanced_order_never_strays_by_more_than_one_row(seed):
    generator = np.random.default_rng(seed)
    lengths = generator.lognormal(4, 1, 500).round()
    order = balanced_order(lengths, generator)
    excess = lengths - lengths.mean()
    assert sorted(order) == list(range(500))
    assert np.abs(excess[order].cumsum()).max() <= np.ptp(excess) / 2


@pytest.mark.parametrize("length", [0.0, 7.0])
def test_rows_of_one_length_are_plainly_shuffled(length):
    order = balanced_order(np.full(20, length), np.random.default_rng(0))
    assert order.tolist() == np.random.default_rng(0).permutation(20).tolist()
