"""What is scored, and what it is scored against. A recipe counts as a video."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from raycipe.storage.scratch_table import ScratchTable

Pairing = Literal["auto", "time", "position"]
Span = tuple[float, float]

_FOUND_OVERLAP = 0.5
_SAME_SECONDS = 1


def all_times(steps: Iterable[tuple[float | None, float | None]]) -> list[Span]:
    """Empty unless every step has a start and an end."""
    given = list(steps)
    spans = [(start, end) for start, end in given if start is not None and end is not None]
    return spans if len(spans) == len(given) else []


def overlap(one: Span, other: Span) -> float:
    """Intersection over union."""
    shared = min(one[1], other[1]) - max(one[0], other[0])
    return shared / (max(one[1], other[1]) - min(one[0], other[0])) if shared > 0 else 0.0


def pair_steps(predicted: Sequence[Span], true: Sequence[Span]) -> dict[int, int]:
    """For each true step that has one, its predicted step. The largest overlaps go first, and no step is used twice."""
    overlaps = ((overlap(p, t), i, j) for j, t in enumerate(true) for i, p in enumerate(predicted))
    pairs: dict[int, int] = {}
    used = set()
    for _, mine, theirs in sorted((-size, i, j) for size, i, j in overlaps if size):
        if theirs not in pairs and mine not in used:
            pairs[theirs] = mine
            used.add(mine)
    return pairs


def paired_overlaps(predicted: Sequence[Span], true: Sequence[Span]) -> list[float]:
    return [overlap(predicted[mine], true[theirs]) for theirs, mine in pair_steps(predicted, true).items()]


def are_same(predicted: Sequence[Span], true: Sequence[Span]) -> bool:
    """Whether the true times were given to the system, and at most rounded."""
    times = (zip(p, t, strict=True) for p, t in zip(predicted, true, strict=True))
    return len(predicted) == len(true) and all(abs(a - b) <= _SAME_SECONDS for pair in times for a, b in pair)


def in_true_order(sentences: Sequence[str], pairs: dict[int, int], true_steps: int) -> list[str]:
    """A true step without a partner gets no words. Sentences without one follow, and so still count against."""
    paired = [sentences[pairs[step]] if step in pairs else "" for step in range(true_steps)]
    used = set(pairs.values())
    return paired + [sentence for index, sentence in enumerate(sentences) if index not in used]


@dataclass
class Detection:
    """How well the steps themselves were found."""

    predicted: int = 0
    true: int = 0
    found: int = 0
    total_overlap: float = 0

    def add(self, predicted: int, true: int, overlaps: Iterable[float] = ()) -> None:
        self.predicted, self.true = self.predicted + predicted, self.true + true
        for size in overlaps:
            self.found += size >= _FOUND_OVERLAP
            self.total_overlap += size

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "step_precision": 100 * self.found / max(self.predicted, 1),
            "step_recall": 100 * self.found / max(self.true, 1),
            "step_iou": 100 * self.total_overlap / max(self.true, 1),
        }


@dataclass(frozen=True)
class Prediction:
    id: str
    sentences: list[str]
    samples: list[list[str]] = field(default_factory=list)
    """Each step's sampled candidates; empty if none were drawn."""
    times: list[Span] = field(default_factory=list)
    """Of each step as the system gave them, or of none."""

    @property
    def is_timed(self) -> bool:
        return len(self.times) == len(self.sentences)


@dataclass(frozen=True)
class Reference:
    id: str
    sentences: list[str]
    ingredients: list[str] = field(default_factory=list)
    times: list[Span] = field(default_factory=list)
    """Of each step, or of none."""
    others: list["Reference"] = field(default_factory=list)
    """Further annotators' versions of the video, with steps of their own."""
    duration: float | None = None

    def step_wordings(self) -> list[list[str]]:
        """Each step's sentence, then those of the other annotators' steps that are paired with it."""
        wordings = [[sentence] for sentence in self.sentences]
        for other in self.others:
            for step, theirs in pair_steps(other.times, self.times).items():
                if other.sentences[theirs].strip():
                    wordings[step].append(other.sentences[theirs])
        return wordings


RecordT = TypeVar("RecordT", Prediction, Reference)


class ById(Generic[RecordT]):
    """Records by id, kept on disk so that any number can be joined and read twice."""

    def __init__(self, records: Iterable[RecordT] = ()) -> None:
        self._table: ScratchTable[RecordT] = ScratchTable()
        for record in records:
            if not self.add(record):
                raise ValueError(f"the id {record.id!r} occurs twice")

    def add(self, record: RecordT) -> bool:
        return self._table.add(record.id, record)

    def put(self, record: RecordT) -> None:
        self._table[record.id] = record

    def get(self, id: str) -> RecordT | None:
        return self._table.get(id)

    def __contains__(self, id: str) -> bool:
        return id in self._table

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[RecordT]:
        """In order of id, so that no result depends on the order of a file."""
        return self._table.by_key()
