from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Vocabulary:
    """Words in a fixed order; a word's id is its position."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.ids = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.ids

    def encode(self, tokens: pa.Array, unknown: int) -> np.ndarray:
        """Ids of an Arrow string array. Each distinct word is looked up once."""
        encoded = pc.dictionary_encode(tokens)
        ids = np.array([self.ids.get(word, unknown) for word in encoded.dictionary.to_pylist()], np.int64)
        return ids[encoded.indices.to_numpy()]
