"""A worker's part of the plan, read ahead by Ray Data."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

from raycipe.data.plan import Unit
from raycipe.runtime.aws import AwsSettings
from raycipe.runtime.pool import ordered_quiet_data

_REST_SECONDS = 0.1


class _RestUntilAsked(ExecutionCallback):
    """Holds Ray Data's scheduler while the iterator, which fetches a few tables ahead, has enough.

    Left alone, it fills its memory budget and then loops without a pause, in a thread of the training process.
    """

    def on_execution_step(self, executor: Any) -> None:
        _, output = executor._output_node
        while not (output.num_waiting_consumers or executor._shutdown):
            time.sleep(_REST_SECONDS)


def stream_units(units: Sequence[Unit], streams: Sequence[str]) -> Iterator[pa.Table]:
    """One pipeline for all epochs, so that none starts with a pause."""
    if not units:
        return
    ordered_quiet_data()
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
    tables.context.custom_execution_callback_classes = [_RestUntilAsked]
    tables.context.execution_no_progress_timeout_s = -1  # Ray would take a long validation for a hang
    yield from tables.iter_batches(batch_size=None, batch_format="pyarrow")
