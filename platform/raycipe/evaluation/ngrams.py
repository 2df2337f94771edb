"""The n-gram counts behind BLEU and CIDEr-D, for many sentences at once.

pycocoevalcap holds a dictionary for every sentence of a corpus. Here an n-gram is a 64-bit hash in an array.
"""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

ORDERS = 4
_LENGTH_SIGMA = 6.0
_NEXT_WORD = np.uint64(0x9E3779B97F4A7C15)
_NEXT_TEXT = np.uint64(0xD6E8FEB86659FD93)
_SORTED_AT_ONCE = 1 << 20


@lru_cache(maxsize=1 << 16)
def _hash(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest())


def _look_up(sorted_keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The value of each wanted key; 0 where there is none."""
    if not len(sorted_keys):
        return np.zeros(len(wanted), values.dtype)
    places = np.searchsorted(sorted_keys, wanted).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == wanted, values[places], 0)


class Ngrams:
    """One entry for each distinct n-gram of each text."""

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        self.lengths = np.array([len(text) for text in texts], np.int64)
        words = np.fromiter(map(_hash, chain.from_iterable(texts)), np.uint64)
        owners = np.repeat(np.arange(len(texts)), self.lengths)
        found, rolling = [], words
        for order in range(ORDERS):
            starts = owners[: len(rolling)]
            within_one_text = starts == owners[order:]
            found.append((rolling[within_one_text], starts[within_one_text] * ORDERS + order))
            rolling = rolling[:-1] * _NEXT_WORD + words[order + 1 :]
        hashes, slots = (np.concatenate(part) for part in zip(*found, strict=True))
        keys = _keys(hashes, slots // ORDERS)
        self._keys, first, self.counts = np.unique(keys, return_index=True, return_counts=True)
        self.hashes, self._slots = hashes[first], slots[first]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """One value an entry, added up to `[texts, orders]`."""
        return np.bincount(self._slots, values, len(self.lengths) * ORDERS).reshape(-1, ORDERS)

    def counts_in(self, other: "Ngrams", partners: np.ndarray) -> np.ndarray:
        """How often each entry of text `i` occurs in text `partners[i]` of `other`."""
        return _look_up(other._keys, other.counts, _keys(self.hashes, partners[self._slots // ORDERS]))


def _keys(hashes: np.ndarray, texts: np.ndarray) -> np.ndarray:
    return hashes + texts.astype(np.uint64) * _NEXT_TEXT


class DocumentFrequencies:
    """In how many references each n-gram occurs.

    Counted on disk, one range of hashes at a time. Most n-grams occur once, which CIDEr-D weighs like never,
    so those are not kept.
    """

    def __init__(self, references: Iterable[Ngrams]) -> None:
        self.documents = 0
        hashes, counts = [], []
        with tempfile.TemporaryFile() as file:
            for ngrams in references:
                self.documents += len(ngrams.lengths)
                file.write(ngrams.hashes.tobytes())
            ranges = file.tell() // (8 * _SORTED_AT_ONCE) + 1
            width = (2**64 - 1) // ranges
            for index in range(ranges + 1):
                file.seek(0)
                inside = [np.zeros(0, np.uint64)]
                while data := file.read(_SORTED_AT_ONCE):
                    block = np.frombuffer(data, np.uint64)
                    inside.append(block[block // np.uint64(width) == index])
                distinct, times = np.unique(np.concatenate(inside), return_counts=True)
                hashes.append(distinct[times > 1])
                counts.append(times[times > 1].astype(np.uint32))
        self._hashes, self._counts = np.concatenate(hashes), np.concatenate(counts)

    def weights(self, ngrams: Ngrams) -> np.ndarray:
        frequencies = _look_up(self._hashes, self._counts, ngrams.hashes)
        return np.log(self.documents / np.maximum(frequencies, 1))


def overlap(
    hypotheses: Ngrams, references: Ngrams, partners: np.ndarray, frequencies: DocumentFrequencies
) -> tuple[np.ndarray, np.ndarray]:
    """For each hypothesis, BLEU's counts (both lengths, 4 n-gram totals, 4 matches) and its CIDEr-D."""
    wanted = hypotheses.counts_in(references, partners)
    matched = np.minimum(hypotheses.counts, wanted)
    lengths = np.column_stack([hypotheses.lengths, references.lengths[partners]])
    bleu = np.hstack([lengths, hypotheses.sums(hypotheses.counts), hypotheses.sums(matched)])

    weights = frequencies.weights(hypotheses)
    reference_norms = references.sums((references.counts * frequencies.weights(references)) ** 2)
    norms = np.sqrt(hypotheses.sums((hypotheses.counts * weights) ** 2) * reference_norms[partners])
    cosines = hypotheses.sums(matched * wanted * weights**2) / np.where(norms > 0, norms, 1)
    bigrams = np.maximum(lengths - 1, 0)  # pycocoevalcap measures a text's length in bigrams
    penalties = np.exp(-((bigrams[:, 0] - bigrams[:, 1]) ** 2) / (2 * _LENGTH_SIGMA**2))
    return bleu, 10 * cosines.mean(axis=1) * penalties
