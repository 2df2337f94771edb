"""Statistics that add up over examples, such as n-gram counts, and the metrics that follow from their sums.

pycocoevalcap holds a dictionary for every sentence of a corpus. Here an n-gram is a 64-bit hash in an array.
"""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.rouge.rouge import Rouge, my_lcs

from raycipe.evaluation.meteor import Meteor
from raycipe.evaluation.metric_names import BLEU, DISTINCT, SENTENCE, VARIETY
from raycipe.evaluation.protocols import Protocol, share

ORDERS = 4
_LENGTH_SIGMA = 6.0
_NEXT_WORD = np.uint64(0x9E3779B97F4A7C15)
_NEXT_TEXT = np.uint64(0xD6E8FEB86659FD93)
_SORTED_AT_ONCE = 1 << 20

Statistics = dict[str, np.ndarray]
"""Named blocks of `[rows, width]`. A row is an example, a video or a whole corpus."""

_RECALL_WEIGHT = Rouge().beta ** 2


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
        self.owners = self._slots // ORDERS

    def sums(self, values: np.ndarray) -> np.ndarray:
        """One value an entry, added up to `[texts, orders]`."""
        return np.bincount(self._slots, values, len(self.lengths) * ORDERS).reshape(-1, ORDERS)

    def counts_in(self, other: "Ngrams", partners: np.ndarray) -> np.ndarray:
        """How often each entry of text `i` occurs in text `partners[i]` of `other`."""
        return _look_up(other._keys, other.counts, _keys(self.hashes, partners[self.owners]))


def _keys(hashes: np.ndarray, texts: np.ndarray) -> np.ndarray:
    return hashes + texts.astype(np.uint64) * _NEXT_TEXT


class Truths:
    """The references of some examples, each of which has one or more."""

    def __init__(self, examples: Sequence[Sequence[Sequence[str]]]) -> None:
        self.ngrams = Ngrams([text for texts in examples for text in texts])
        self.sizes = np.array([len(texts) for texts in examples])
        self.firsts = self.sizes.cumsum() - self.sizes

    def hashes(self) -> np.ndarray:
        """Each n-gram once for every example that has it."""
        examples = np.repeat(np.arange(len(self.sizes)), self.sizes)[self.ngrams.owners]
        return self.ngrams.hashes[np.unique(_keys(self.ngrams.hashes, examples), return_index=True)[1]]


class DocumentFrequencies:
    """In the references of how many examples each n-gram occurs.

    Counted on disk, one range of hashes at a time. Most n-grams occur once, which CIDEr-D weighs like never,
    so those are not kept.
    """

    def __init__(self, references: Iterable[Truths]) -> None:
        self.documents = 0
        hashes, counts = [], []
        with tempfile.TemporaryFile() as file:
            for truths in references:
                self.documents += len(truths.sizes)
                file.write(truths.hashes().tobytes())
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
    hypotheses: Ngrams, truths: Truths, examples: np.ndarray, frequencies: DocumentFrequencies
) -> tuple[np.ndarray, np.ndarray]:
    """For each hypothesis, BLEU's counts (both lengths, 4 n-gram totals, 4 matches) and its CIDEr-D.

    Of several references, BLEU takes the closest length and each n-gram's highest count, and CIDEr-D the mean.
    """
    references, sizes = truths.ngrams, truths.sizes[examples]
    weights = frequencies.weights(hypotheses)
    own_norms = hypotheses.sums((hypotheses.counts * weights) ** 2)
    reference_norms = references.sums((references.counts * frequencies.weights(references)) ** 2)
    most_matched, cider, lengths = np.zeros_like(hypotheses.counts), np.zeros(len(examples)), []
    for number in range(sizes.max()):
        # An example that has no more references takes its last again, which changes no maximum.
        partners = truths.firsts[examples] + np.minimum(number, sizes - 1)
        wanted = hypotheses.counts_in(references, partners)
        matched = np.minimum(hypotheses.counts, wanted)
        most_matched = np.maximum(most_matched, matched)
        lengths.append(references.lengths[partners])

        norms = np.sqrt(own_norms * reference_norms[partners])
        cosines = hypotheses.sums(matched * wanted * weights**2) / np.where(norms > 0, norms, 1)
        # pycocoevalcap measures a text's length in bigrams.
        excess = np.maximum(hypotheses.lengths - 1, 0) - np.maximum(lengths[-1] - 1, 0)
        cider += (number < sizes) * 10 * cosines.mean(axis=1) * np.exp(-(excess**2) / (2 * _LENGTH_SIGMA**2))
    ascending = np.sort(lengths, axis=0)  # on a tie the shorter counts
    closest = ascending[np.abs(ascending - hypotheses.lengths).argmin(axis=0), np.arange(len(examples))]
    counts = [hypotheses.lengths, closest, hypotheses.sums(hypotheses.counts), hypotheses.sums(most_matched)]
    return np.column_stack(counts), cider / sizes


def bleu(counts: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4 of each row of the counts that `overlap` gives."""
    scorer = BleuScorer(n=ORDERS)
    scorer.ctest = [
        {"testlen": row[0], "reflen": [row[1]], "guess": row[2:6], "correct": row[6:]} for row in counts.tolist()
    ]
    return np.array(scorer.compute_score(option="closest")[1]).T


def rouge_l(hypothesis: Sequence[str], truths: Sequence[Sequence[str]]) -> float:
    """From the best precision and the best recall, which may be against different references."""
    common = [(length, truth) for truth in truths if (length := _common_length(hypothesis, truth))]
    if not common:
        return 0.0
    precision = max(length for length, _ in common) / len(hypothesis)
    recall = max(length / len(truth) for length, truth in common)
    return (1 + _RECALL_WEIGHT) * precision * recall / (recall + _RECALL_WEIGHT * precision)


def _common_length(one: Sequence[str], other: Sequence[str]) -> int:
    # The search is quadratic, and a word that one side lacks is in no common subsequence.
    shared = set(one).intersection(other)
    return my_lcs(*([word for word in side if word in shared] for side in (one, other))) if shared else 0


def variety(sentences: Sequence[str]) -> list[float]:
    """One video's repetition and diversity for n = 1 to 4, from the n-grams inside its sentences."""
    texts = [sentence.strip().removesuffix(".").replace(",", " ").split() for sentence in sentences]
    words = sum(map(len, texts))
    repetition, diversity = [], []
    for n in range(1, ORDERS + 1):
        ngrams = [tuple(text[start : start + n]) for text in texts for start in range(len(text) - n + 1)]
        distinct = len(set(ngrams))
        repetition.append((len(ngrams) - distinct) / max(len(ngrams), 1))
        diversity.append(distinct / max(words, 1))
    return repetition + diversity


def metrics_of(sums: Statistics, protocol: Protocol, meteor: Meteor | None) -> dict[str, np.ndarray]:
    """Each metric, times 100, for each row of added-up statistics."""
    examples, videos = sums["examples"], sums["videos"]
    metrics = dict(zip(BLEU, bleu(sums["bleu"]).T, strict=True))
    if meteor:
        metrics["meteor"] = meteor.scores(sums["meteor"])
    metrics |= {name: share(sums[name], examples)[:, 0] for name in ("cider", "rouge_l")}
    metrics |= protocol.mention_metrics(sums["mentions"])
    metrics |= dict(zip(VARIETY, share(sums["variety"], videos).T, strict=True))
    for name in (SENTENCE + name for name in (*BLEU, "meteor")):
        if name in sums:
            metrics[name] = share(sums[name], examples)[:, 0]
    if DISTINCT in sums:
        metrics[DISTINCT] = share(*sums[DISTINCT].T)
    return {name: 100 * values for name, values in metrics.items()}
