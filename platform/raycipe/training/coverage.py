"""How much of a dataset a parent model's vocabularies know."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from raycipe_models.corpus import Counts, by_frequency
from raycipe_models.task import AnyTask

_MISSING_SHOWN = 10


@dataclass(frozen=True)
class Covered:
    occurrences: float
    """The percentage of occurrences in the training split that the parent knows."""
    distinct: float
    missing: list[str]
    """The most frequent of the others."""

    def __str__(self) -> str:
        missing = f"; it lacks {', '.join(self.missing)}" if self.missing else ""
        return f"{self.occurrences:.1f}% of occurrences, {self.distinct:.1f}% of distinct ones{missing}"


def coverage(task: AnyTask, counts: Counts) -> dict[str, Covered]:
    """Of `words` and `ingredients`, where the data has any."""
    kinds = {"words": (counts.words, task.unknown_words), "ingredients": (counts.ingredients, task.unknown_ingredients)}
    return {kind: _covered(seen, unknown_among) for kind, (seen, unknown_among) in kinds.items() if seen}


def _covered(counts: Mapping[str, int], unknown_among: Callable[[Sequence[str]], list[str]]) -> Covered:
    unknown = unknown_among(by_frequency(counts))
    return Covered(
        occurrences=100 - 100 * sum(counts[word] for word in unknown) / sum(counts.values()),
        distinct=100 - 100 * len(unknown) / len(counts),
        missing=unknown[:_MISSING_SHOWN],
    )
