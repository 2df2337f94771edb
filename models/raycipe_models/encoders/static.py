"""A table of token vectors, distilled from a transformer as its rows are needed (after Model2Vec)."""

import numpy as np

from raycipe_models.corpus import EncoderInfo
from raycipe_models.encoders.base import STATIC, SentenceEncoder
from raycipe_models.encoders.pretrained import PretrainedEncoder
from raycipe_models.records import unit_rows

_BLOCK = 16
"""Rows are always made in the same company, so that their rounding does not depend on what was encoded before."""


class StaticEncoder(SentenceEncoder):
    """The normalised sum of what the teacher makes of each token alone. It ignores the order of the words."""

    def __init__(self, teacher: PretrainedEncoder) -> None:
        self.teacher, self.tokenizer, self.width = teacher, teacher.tokenizer, teacher.width
        self.info = EncoderInfo(name=STATIC + teacher.info.name, revision=teacher.info.revision)
        self.table = np.zeros((len(self.tokenizer), self.width), np.float32)
        self.made: set[int] = set()
        self.markers = self.tokenizer("")["input_ids"]

    def _encode(self, sentences: list[str]) -> np.ndarray:
        ids = self.tokenizer(sentences, add_special_tokens=False)["input_ids"]
        for block in {token // _BLOCK for tokens in ids for token in tokens} - self.made:
            tokens = range(block * _BLOCK, min((block + 1) * _BLOCK, len(self.table)))
            self.table[tokens] = self.teacher.pooled(
                [[*self.markers[:1], token, *self.markers[1:]] for token in tokens]
            )
            self.made.add(block)
        return unit_rows(np.stack([self.table[tokens].sum(0) for tokens in ids]))
