from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from raycipe.data.dataset import rebatch
from raycipe.data.plan import WINDOW_SHARDS, Plan, Position

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
shard_sizes = st.lists(st.integers(1, 9), min_size=1, max_size=20)


def words_of(row):
    return 1 + row * row % 97


@dataclass(frozen=True)
class NumberedPiece:
    first: int
    size: int

    def __len__(self):
        return self.size

    def read(self, streams):
        rows = range(self.first, self.first + self.size)
        return pa.table({"row": rows, "tokens": [[["stir"] * words_of(row), ["well"]] for row in rows]})


def plan_of(sizes, batch_size, workers, seed=0, even=False):
    return Plan([NumberedPiece(sum(sizes[:i]), size) for i, size in enumerate(sizes)], seed, batch_size, workers, even)


def batches(plan, position, steps):
    """For each step, each worker's rows."""
    by_worker = []
    for rank in range(plan.workers):
        tables = (unit.read([]) for unit in plan.units(position, steps, rank))
        parts = rebatch(tables, plan.sizes(position, steps, rank))
        by_worker.append([[] if part is None else part["row"].to_pylist() for part in parts])
        assert next(tables, None) is None, "nothing is read that is not trained on"
    return list(zip(*by_worker, strict=True))


def rows_of(steps):
    return [row for step in steps for part in step for row in part]


@quick
@given(shard_sizes, st.integers(1, 12), st.integers(1, 5), st.booleans())
def test_each_epoch_holds_each_row_once_in_full_batches(sizes, batch_size, workers, even):
    plan = plan_of(sizes, batch_size, workers, even=even)
    steps = batches(plan, Position(), 2 * plan.steps_per_epoch)
    for epoch in steps[: plan.steps_per_epoch], steps[plan.steps_per_epoch :]:
        assert sorted(rows_of(epoch)) == list(range(sum(sizes)))
        assert all(len(rows_of([step])) == batch_size for step in epoch[:-1])


@quick
@given(shard_sizes, st.integers(1, 12), st.integers(1, 5), st.integers(0, 30), st.integers(0, 30), st.booleans())
def test_resuming_goes_on_exactly(sizes, batch_size, workers, first, second, even):
    plan = plan_of(sizes, batch_size, workers, even=even)
    position = plan.advance(plan.advance(Position(), first), second)
    position = Position.model_validate_json(position.model_dump_json())
    assert batches(plan, position, 10) == batches(plan, Position(), first + second + 10)[-10:]


@quick
@given(shard_sizes, st.integers(1, 12), st.lists(st.integers(1, 5), min_size=3, max_size=3), st.booleans(), st.data())
def test_other_worker_counts_share_out_what_is_left(sizes, batch_size, counts, even, data):
    total = 2 * plan_of(sizes, batch_size, 1).steps_per_epoch
    cuts = sorted(data.draw(st.integers(0, total)) for _ in range(2))
    position, seen = Position(), Counter()
    for workers, start, stop in zip(counts, [0, *cuts], [*cuts, total], strict=True):
        plan = plan_of(sizes, batch_size, workers, even=even)
        seen.update(rows_of(batches(plan, position, stop - start)))
        position = plan.advance(position, stop - start)
    assert seen == dict.fromkeys(range(sum(sizes)), 2)
    assert position == Position(epoch=2)


def test_order_mixes_shards_and_changes_with_seed_and_epoch():
    sizes = [10] * 40
    first = rows_of(batches(plan_of(sizes, 20, 1), Position(), 1))
    assert 3 < len({row // 10 for row in first}) <= WINDOW_SHARDS
    assert first != rows_of(batches(plan_of(sizes, 20, 1, seed=1), Position(), 1))
    assert first != rows_of(batches(plan_of(sizes, 20, 1), Position(epoch=1), 1))


def test_even_batches_give_workers_like_loads_and_new_company_each_epoch():
    def waiting(steps):
        loads = [[sum(map(words_of, part)) for part in step] for step in steps]
        return sum(max(step) - min(step) for step in loads)

    plain, even = (batches(plan_of([500, 500], 40, 4, even=even), Position(), 50) for even in (False, True))
    assert waiting(even) < 0.5 * waiting(plain)
    first, second = ([set(part) for step in epoch for part in step] for epoch in (even[:25], even[25:]))
    assert max(len(one & other) for one in first for other in second) < 6
