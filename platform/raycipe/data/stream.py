"""A worker's part of the plan, read ahead by Ray Data."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import ray.data

from raycipe.data.plan import Unit
from raycipe.runtime.pool import ordered_quiet_data

READ_AHEAD_BYTES = 512 << 20


def stream_units(units: Sequence[Unit], streams: Sequence[str]) -> Iterator[pa.Table]:
    """One pipeline for all epochs, so that none starts with a pause."""
    if not units:
        return
    options = ordered_quiet_data().execution_options
    options.resource_limits = options.resource_limits.copy(object_store_memory=READ_AHEAD_BYTES)

    def read(indices: pa.Table) -> Iterator[pa.Table]:
        for index in indices["id"].to_pylist():
            yield units[index].read(streams)

    tables = ray.data.range(len(units), override_num_blocks=len(units)).map_batches(
        read, batch_size=None, batch_format="pyarrow", compute=ray.data.TaskPoolStrategy(size=1)
    )
    yield from tables.iter_batches(batch_size=None, batch_format="pyarrow")
