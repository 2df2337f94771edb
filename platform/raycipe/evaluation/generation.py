"""Records to predictions, in this process."""

import pyarrow as pa

from raycipe.evaluation.examples import Prediction
from raycipe_models.task import AnyTask, Decoding, generate


def predict_records(task: AnyTask, records: pa.Table, decoding: Decoding) -> list[Prediction]:
    """One prediction a record, from a task in `eval()` mode."""
    batch = task.collate(records, seed=decoding.seed).to(task.device)
    generated = generate(task, batch, decoding)
    return [
        Prediction(
            id,
            [step.sentence for step in steps],
            [list(step.samples) for step in steps] if any(step.samples for step in steps) else [],
        )
        for id, steps in zip(records["id"].to_pylist(), generated, strict=True)
    ]
