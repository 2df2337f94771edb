"""Sampled candidates: the oracle's choice among them, and how distinct they are."""

from collections.abc import Sequence

from raycipe.evaluation import ptb
from raycipe.evaluation.examples import Prediction, Reference
from raycipe.evaluation.protocols import Protocol

_CURVE = (1, 2, 3, 4, 5, 10, 20, 50, 100)


def curve_points(samples: int) -> list[int]:
    return [k for k in _CURVE if k < samples] + [samples]


def oracle_choices(
    prediction: Prediction, video: Reference, protocol: Protocol, points: Sequence[int]
) -> dict[int, list[str]]:
    """For each k, every step's best of its first k candidates: the most like a true sentence, the first on ties."""

    def token_set(sentence: str) -> set[str]:
        # GEPSAN's authors compare sets of token ids, and every sentence has the start token.
        return {"<start>", *protocol.spelled(ptb.tokens(sentence), video)}

    choices: dict[int, list[str]] = {k: [] for k in points}
    truths = iter(video.step_wordings())
    for candidates in prediction.samples:
        wanted = list(map(token_set, next(truths, [""])))
        jaccard = [max(len(own & truth) / len(own | truth) for truth in wanted) for own in map(token_set, candidates)]
        for k, chosen in choices.items():
            chosen.append(candidates[jaccard.index(max(jaccard[:k]))] if candidates else "")
    return choices


def distinct_candidates(prediction: Prediction) -> list[int]:
    """How many candidates say something new in their step, and how many there are."""
    distinct = sum(len({tuple(ptb.words(sample)) for sample in step}) for step in prediction.samples)
    return [distinct, sum(map(len, prediction.samples))]
