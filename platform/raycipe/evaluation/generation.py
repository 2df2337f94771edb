"""Records to predictions, in this process."""

import pyarrow as pa
import torch

from raycipe.evaluation.examples import Prediction
from raycipe_models.task import AnyTask, Batch, Decoding, Generated

__all__ = ["Prediction", "generate", "predict_records"]


def generate(task: AnyTask, batch: Batch, decoding: Decoding) -> list[list[Generated]]:
    # In inference mode, autocast would convert every weight again for each word.
    without_gradients = torch.no_grad() if decoding.bfloat16 else torch.inference_mode()
    with without_gradients, torch.autocast(task.device.type, torch.bfloat16, enabled=decoding.bfloat16):
        return task.generate(batch, decoding)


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
