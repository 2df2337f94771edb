"""A worker's part of the plan, read ahead by Ray Data."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pyarrow as pa
import ray.data

from raycipe.cluster.actors import quiet_data
from raycipe.cluster.ray_internals import rest_until_asked
from raycipe.data.plan import Unit
from raycipe.storage.aws import AwsSettings


def stream_units(units: Sequence[Unit], streams: Sequence[str]) -> Iterator[pa.Table]:
    """One pipeline for all epochs, so that none starts with a pause.

    It takes seconds to start, so the first unit is read without it, and is trained on meanwhile.
    """
    if not units:
        return
    first, rest = units[0].read(streams), _through_ray_data(units[1:], streams)
    thread = ThreadPoolExecutor(1)
    second = thread.submit(lambda: list(islice(rest, 1)))
    thread.shutdown(wait=False)
    yield first
    del first  # a unit can be hundreds of megabytes
    yield from second.result()
    del second
    yield from rest


def _through_ray_data(units: Sequence[Unit], streams: Sequence[str]) -> Iterator[pa.Table]:
    if not units:
        return
    quiet_data().execution_options.preserve_order = True
    aws = AwsSettings.of_this_process()

    def read(indices: pa.Table) -> Iterator[pa.Table]:
        aws.apply()
        for index in indices["item"].to_pylist():
            yield units[index].read(streams)

    # The reader runs beside its worker and on that worker's CPUs: no data crosses the network twice, and a cluster
    # whose CPUs are all taken by workers still reads.
    tables = ray.data.from_items(list(range(len(units))), override_num_blocks=len(units)).map_batches(
        read,
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.TaskPoolStrategy(size=1),
        num_cpus=0,
        label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},
    )
    rest_until_asked(tables.context)
    yield from tables.iter_batches(batch_size=None, batch_format="pyarrow")
