"""Statistics that add up over examples, and the metrics that follow from their sums."""

from collections.abc import Sequence

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.rouge.rouge import Rouge, my_lcs

from raycipe.evaluation.meteor import Meteor
from raycipe.evaluation.names import BLEU, DISTINCT, SENTENCE, VARIETY
from raycipe.evaluation.ngrams import ORDERS
from raycipe.evaluation.protocols import Protocol, share

Statistics = dict[str, np.ndarray]
"""Named blocks of `[rows, width]`. A row is an example, a video or a whole corpus."""

_RECALL_WEIGHT = Rouge().beta ** 2


def bleu(counts: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4 of each row of `ngrams.overlap`'s counts."""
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
