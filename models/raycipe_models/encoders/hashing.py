import hashlib
import re
from functools import lru_cache

import numpy as np

from raycipe_models.corpus import EncoderInfo
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.frames import FrameEncoder

WIDTH = 64
_CELLS, _CELL_PIXELS = 4, 8


@lru_cache(maxsize=1 << 16)
def _word_vector(word: str) -> np.ndarray:
    bits = np.frombuffer(hashlib.blake2b(word.encode(), digest_size=WIDTH // 8).digest(), np.uint8)
    return np.unpackbits(bits).astype(np.float32) * 2 - 1


class HashingEncoder(SentenceEncoder):
    """The normalised sum of a fixed sign vector for each word. It has no weights and knows no meanings."""

    info = EncoderInfo(name="hashing", revision="1")
    width = WIDTH

    def _encode(self, sentences: list[str]) -> np.ndarray:
        vectors = np.zeros((len(sentences), WIDTH), np.float32)
        for vector, sentence in zip(vectors, sentences, strict=True):
            for word in re.findall(r"\w+|[^\w\s]", sentence.lower()):
                vector += _word_vector(word)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)


class HashingFrameEncoder(HashingEncoder, FrameEncoder):
    """The colour and contrast of a picture's 16 cells. Its sentences are hashed, so they match no picture."""

    info = EncoderInfo(
        name="hashing-frames", revision="1", preprocessing={"frame_size": _CELLS * _CELL_PIXELS, "frame_fit": "stretch"}
    )

    def _encode_frames(self, frames: np.ndarray) -> np.ndarray:
        cells = frames.reshape(-1, _CELLS, _CELL_PIXELS, _CELLS, _CELL_PIXELS, 3).astype(np.float32) / 255 - 0.5
        colour, contrast = cells.mean((2, 4)), cells.std((2, 4)).mean(-1, keepdims=True)
        vectors = np.concatenate([colour, contrast], axis=-1).reshape(-1, WIDTH)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
