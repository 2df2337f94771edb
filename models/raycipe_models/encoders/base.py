from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from raycipe_models.corpus import EncoderInfo

STATIC = "static:"
"""Before a model's name or folder, it names the static table that is distilled from that model."""


class SentenceEncoder(ABC):
    """A frozen map from sentences to vectors."""

    info: EncoderInfo
    width: int

    @property
    def precision(self) -> str | None:
        """`float32` or `bfloat16`, if features that are cached depend on it."""
        return None

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """`[sentences, width]` float32. A repeated sentence is encoded once."""
        distinct = {sentence: index for index, sentence in enumerate(dict.fromkeys(sentences))}
        if not distinct:
            return np.zeros((0, self.width), np.float32)
        return self._encode(list(distinct))[[distinct[sentence] for sentence in sentences]]

    @abstractmethod
    def _encode(self, sentences: list[str]) -> np.ndarray: ...
