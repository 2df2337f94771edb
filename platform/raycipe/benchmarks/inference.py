"""The case `infer`: an archive of generated videos, against the frame encoder alone."""

from raycipe.benchmarks.options import BenchmarkConfig
from raycipe.benchmarks.result import Case
from raycipe.benchmarks.scratch import kind_of
from raycipe.inference.benchmark import measure
from raycipe.runtime.store import Store


def infer_case(options: BenchmarkConfig, store: Store) -> Case:
    """One round, since it is long."""
    speeds = measure(store, **options.model_dump(include={"encoder"}, exclude_none=True))
    return Case.of_rounds(
        "infer",
        "bare frame encoder",
        "frames/s",
        [(speeds.pipeline, speeds.bare_encoder)],
        store=kind_of(store),
        encoder=speeds.encoder,
        workers=speeds.workers,
        frames=speeds.frames,
    )
