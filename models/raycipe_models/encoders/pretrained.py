import hashlib

import numpy as np
import torch

from raycipe_models.corpus import EncoderInfo
from raycipe_models.devices import fastest_dtype
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.snapshot import Snapshot
from raycipe_models.errors import UserError

MAX_TOKENS = 512
_TOKENS_PER_BATCH = 2048


class PretrainedEncoder(SentenceEncoder):
    """A `transformers` text model: the mean of its token outputs, scaled to length 1."""

    def __init__(
        self, name: str, revision: str | None = None, device: str = "cpu", dtype: torch.dtype | None = None
    ) -> None:
        snapshot = Snapshot.find(name, revision)
        self.tokenizer = snapshot.load("AutoTokenizer")
        model = snapshot.load("AutoModel", dtype=torch.float32)
        name, revision = snapshot.name, snapshot.revision or _weights_digest(model)
        self.model = model.eval().to(device, dtype or fastest_dtype(device))
        self.max_tokens = min(MAX_TOKENS, self.tokenizer.model_max_length)
        try:
            self.width = model.config.hidden_size
            self._encode(["Whisk the eggs.", "Serve."])
        except (AttributeError, TypeError, ValueError) as error:
            raise UserError(f"{name!r} is not a BERT-like sentence encoder, and cannot be used: {error}") from None
        self.info = EncoderInfo(
            name=name,
            revision=revision,
            preprocessing={"pooling": "mean", "normalize": True, "max_tokens": self.max_tokens},
        )

    @torch.inference_mode()
    def _encode(self, sentences: list[str]) -> np.ndarray:
        ids = self.tokenizer(sentences, truncation=True, max_length=self.max_tokens)["input_ids"]
        # Longest first, so that a batch holds next to no padding.
        order = sorted(range(len(ids)), key=lambda index: -len(ids[index]))
        vectors = np.empty((len(ids), self.width), np.float32)
        first = 0
        while first < len(order):
            chosen = order[first : first + max(1, _TOKENS_PER_BATCH // len(ids[order[first]]))]
            batch = self.tokenizer.pad({"input_ids": [ids[index] for index in chosen]}, return_tensors="pt")
            batch = batch.to(self.model.device)
            outputs = self.model(**batch).last_hidden_state.float() * batch["attention_mask"][..., None]
            vectors[chosen] = torch.nn.functional.normalize(outputs.sum(1), dim=-1).cpu().numpy()
            first += len(chosen)
        return vectors


def _weights_digest(model: torch.nn.Module) -> str:
    """A folder has no revision, so its weights stand for one."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:40]
