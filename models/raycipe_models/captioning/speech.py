"""Literal evidence from transcripts, which one sentence vector a step blurs. Not part of the paper."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from raycipe_models.captioning.batch import Speech
from raycipe_models.captioning.blocks import Norm
from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.words import SPECIALS
from raycipe_models.layers import Dropout, Linear

MENTION_FEATURES = 12
_MENTION_HIDDEN = 32


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem import PorterStemmer  # slow to import; needs no data download

    return lru_cache(maxsize=1 << 16)(PorterStemmer().stem)


@lru_cache(maxsize=1 << 15)
def stems(text: str) -> tuple[str, ...]:
    return tuple(map(_stemmer(), re.findall(r"\w+", text.lower())))


def mention_features(transcripts: Sequence[str], ingredients: Sequence[str]) -> np.ndarray:
    """`[steps, ingredients, MENTION_FEATURES]` for one video."""
    shape = (len(transcripts), len(ingredients))
    share, noun, phrase, onset = np.zeros((4, *shape), np.float32)
    names = [stems(name) for name in ingredients]
    for step, transcript in enumerate(transcripts):
        said = stems(transcript)
        vocabulary, line = set(said), f" {' '.join(said)} "
        for index, name in enumerate(names):
            if found := [word for word in name if word in vocabulary]:
                share[step, index] = len(found) / len(name)
                noun[step, index] = name[-1] in vocabulary
                phrase[step, index] = f" {' '.join(name)} " in line
                onset[step, index] = 1 - said.index(found[-1]) / len(said)
    around = np.pad(share, 1)
    whole = (share == 1).astype(np.float32)
    earlier = whole.cumsum(0) - whole
    later = whole.sum(0) - earlier - whole
    silent = np.array([not stems(transcript) for transcript in transcripts])[:, None]
    features = [
        *(share, noun, phrase, onset),
        *(around[:-2, 1:-1], around[2:, 1:-1]),  # in the step before and after
        *(around[1:-1, :-2], around[1:-1, 2:]),  # its neighbours in the list
        *(earlier > 0, later > 0, share.sum(0) == 0, silent),
    ]
    return np.stack([np.broadcast_to(feature, shape) for feature in features], -1, dtype=np.float32)


class TranscriptReader:
    def __init__(self, words: Sequence[str]) -> None:
        self.size = len(words)
        self.ids: dict[tuple[str, ...], list[int]] = {}
        for index in range(len(SPECIALS), len(words)):
            self.ids.setdefault(stems(words[index]), []).append(index)

    def collate(
        self, transcripts: Sequence[str], counts: np.ndarray, ingredients: Sequence[Sequence[str]] | None
    ) -> Speech:
        heard = np.zeros((len(transcripts), self.size), bool)
        for step, transcript in enumerate(transcripts):
            heard[step, [i for stem in set(stems(transcript)) for i in self.ids.get((stem,), ())]] = True
        if ingredients is None:
            return Speech(torch.from_numpy(heard), None)
        longest = max([1, *map(len, ingredients)])
        mentions = np.zeros((len(transcripts), longest, MENTION_FEATURES), np.float32)
        for end, count, names in zip(counts.cumsum(), counts, ingredients, strict=True):
            mentions[end - count : end, : len(names)] = mention_features(transcripts[end - count : end], names)
        return Speech(torch.from_numpy(heard), torch.from_numpy(mentions))


class Listener(nn.Module):
    """Turns that evidence into vectors, to be added to each step's and to each material's."""

    def __init__(self, words: int, config: CaptionerConfig, *, materials: bool) -> None:
        super().__init__()
        self.words = nn.Sequential(Dropout(config.dropout), Linear(words, config.width, bias=False))
        self.mentions = None
        if materials:
            self.mentions = nn.Sequential(
                Linear(MENTION_FEATURES, _MENTION_HIDDEN),
                Norm(_MENTION_HIDDEN, eps=1e-5),
                nn.ReLU(),
                Linear(_MENTION_HIDDEN, config.width),
            )

    def forward(self, speech: Speech, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
        """`[steps, width]` and `[steps, materials, width]`."""
        summary = self.words(speech.heard.to(dtype)).to(dtype)
        if self.mentions is None or speech.mentions is None:
            return summary, None
        return summary, self.mentions(speech.mentions.to(dtype)).to(dtype)
