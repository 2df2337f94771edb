import hashlib
import re
from functools import lru_cache

import numpy as np

from raycipe_models.corpus import EncoderInfo
from raycipe_models.encoders.base import SentenceEncoder

WIDTH = 64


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
