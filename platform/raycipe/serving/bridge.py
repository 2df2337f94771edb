"""Maps from a step's video features to the text features that a model was trained on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from safetensors.numpy import load, save

from raycipe.registry.model_files import BRIDGE_ARRAYS, BRIDGE_CARD
from raycipe.storage.documents import Document
from raycipe_models.corpus import StreamInfo, same_encoder
from raycipe_models.records import step_means, unit_rows, with_stream


def same_space(one: StreamInfo, other: StreamInfo) -> bool:
    """Made by the same encoder, or declared aligned by the user."""
    is_known = one.encoder is not None or one.space is not None
    return is_known and (one.width, one.encoder, one.space) == (other.width, other.encoder, other.space)


def interchangeable(trained: StreamInfo, offered: StreamInfo) -> bool:
    """Whether a model trained on one stream can read the other. Features without a `space` are assumed to fit."""
    labels_differ = None not in (trained.space, offered.space) and trained.space != offered.space
    encoders_fit = trained.encoder == offered.encoder or same_encoder(trained.encoder, offered.encoder)
    return trained.width == offered.width and encoders_fit and not labels_differ


def differ_in_precision(trained: StreamInfo, offered: StreamInfo) -> bool:
    """One encoder made both, and only one of them in int8. The model then encodes the text again in its own way."""
    return trained.encoder != offered.encoder and same_encoder(trained.encoder, offered.encoder)


def describe(stream: StreamInfo) -> str:
    files = f"files in the space {stream.space!r}" if stream.space else "files"
    return f"{stream.width} wide, from " + (
        f"{stream.encoder.name} at {stream.encoder.revision}" if stream.encoder else files
    )


class BridgeCard(Document):
    method: Literal["memory", "swap"]
    source: StreamInfo
    """The video features that it reads."""
    temperature: float | None = None
    bank_dataset: str | None = None


@dataclass(frozen=True)
class Bridge:
    """`swap` has the arrays `scale` and `shift`; `memory` has `centre`, `keys` and `values`."""

    card: BridgeCard
    arrays: Mapping[str, np.ndarray]

    @classmethod
    def swap(cls, video: StreamInfo, text: StreamInfo) -> Self:
        """The authors' way: standardised video features stand where standardised text features stood."""
        scale = np.divide(text.std, video.std, dtype=np.float32)
        shift = np.subtract(text.mean, scale * video.mean, dtype=np.float32)
        return cls(BridgeCard(method="swap", source=video), {"scale": scale, "shift": shift})

    @classmethod
    def memory(
        cls, video: StreamInfo, keys: np.ndarray, values: np.ndarray, temperature: float, centre: bool, dataset: str
    ) -> Self:
        """After DeCap (Li et al., 2023). `keys` are sentences in the video's space, `values` in the model's."""
        card = BridgeCard(method="memory", source=video, temperature=temperature, bank_dataset=dataset)
        mean = np.asarray(video.mean, np.float32) if centre else np.zeros(video.width, np.float32)
        return cls(card, {"centre": mean, "keys": unit_rows(keys - keys.mean(0) * centre), "values": values})

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        """`[steps, video width]` to `[steps, text width]`."""
        if self.card.method == "swap":
            return steps * self.arrays["scale"] + self.arrays["shift"]
        scores = unit_rows(steps - self.arrays["centre"]) @ self.arrays["keys"].T / self.card.temperature
        weights, values = np.exp(scores - scores.max(1, keepdims=True)), self.arrays["values"]
        # An average is shorter than its parts, and the model has seen only whole sentences.
        return unit_rows(weights @ values) * np.linalg.norm(values, axis=1).mean()

    def carry(self, records: pa.Table, source: str, target: str) -> pa.Table:
        """The records with `target` made from `source`. A step without the one has not the other."""
        means, present = step_means(records, source)
        return with_stream(records, target, self(means[present]), present.astype(np.int64))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(self.to_files().values())).hexdigest()

    def to_files(self) -> dict[str, bytes]:
        return {BRIDGE_CARD: self.card.to_bytes(), BRIDGE_ARRAYS: save(dict(self.arrays))}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], source: object) -> Self | None:
        return (
            cls(BridgeCard.from_bytes(files[BRIDGE_CARD], source), load(files[BRIDGE_ARRAYS]))
            if BRIDGE_CARD in files
            else None
        )
