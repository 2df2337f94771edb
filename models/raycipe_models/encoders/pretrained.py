import hashlib

import numpy as np
import torch

from raycipe_models.corpus import EncoderInfo
from raycipe_models.devices import fastest_dtype
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.int8 import Int8Bert
from raycipe_models.encoders.snapshot import Snapshot
from raycipe_models.errors import UserError

MAX_TOKENS = 512
_TOKENS_PER_BATCH = 2048


class PretrainedEncoder(SentenceEncoder):
    """A `transformers` text model: the mean of its token outputs, scaled to length 1."""

    def __init__(
        self, name: str, revision: str | None = None, device: str = "cpu", dtype: torch.dtype | None = None
    ) -> None:
        """`torch.int8` quantizes a BERT, and leaves any other model in float32."""
        snapshot = Snapshot.find(name, revision)
        self.tokenizer = snapshot.load("AutoTokenizer")
        model = snapshot.load("AutoModel", dtype=torch.float32)
        name, revision = snapshot.name, snapshot.revision or _weights_digest(model)
        is_int8 = dtype == torch.int8
        self.model = model.eval().to(device, torch.float32 if is_int8 else dtype or fastest_dtype(device))
        self.int8 = Int8Bert(self.model) if is_int8 and model.config.model_type == "bert" else None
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
        if self.int8:
            self.info.preprocessing["precision"] = "int8"

    def _encode(self, sentences: list[str]) -> np.ndarray:
        ids = self.tokenizer(sentences, truncation=True, max_length=self.max_tokens)["input_ids"]
        # Longest first, so that a batch holds next to no padding.
        order = sorted(range(len(ids)), key=lambda index: -len(ids[index]))
        vectors = np.empty((len(ids), self.width), np.float32)
        first = 0
        while first < len(order):
            chosen = order[first : first + max(1, _TOKENS_PER_BATCH // len(ids[order[first]]))]
            vectors[chosen] = self.pooled([ids[index] for index in chosen])
            first += len(chosen)
        return vectors

    @torch.inference_mode()
    def pooled(self, ids: list[list[int]]) -> np.ndarray:
        summed = self.int8.summed_outputs(ids) if self.int8 else self._summed_outputs(ids)
        return torch.nn.functional.normalize(summed, dim=-1).cpu().numpy()

    def _summed_outputs(self, ids: list[list[int]]) -> torch.Tensor:
        batch = self.tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(self.model.device)
        return (self.model(**batch).last_hidden_state.float() * batch["attention_mask"][..., None]).sum(1)


def _weights_digest(model: torch.nn.Module) -> str:
    """A folder has no revision, so its weights stand for one."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:40]
