"""Tables that know no format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from raycipe.evaluation.floors import EQUAL_STEPS, RANDOM, READ_OUT, REPEAT
from raycipe.evaluation.metric_names import ORACLE, ProtocolName
from raycipe.evaluation.result import Interval
from raycipe.registry.version import higher_is_better

_HEADINGS = {
    "bleu1": "BLEU-1",
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "cider": "CIDEr-D",
    "rouge_l": "ROUGE-L",
    "ing": "ING",
    "verb": "VERB",
    "ingredient_recall": "Ingredient recall",
    "ingredient_precision": "Ingredient precision",
    "ingredient_f1": "Ingredient F1",
    "segment_precision": "Segment precision",
    "segment_recall": "Segment recall",
    "segment_f1": "Segment F1",
    "median_rank": "Median rank",
    "recall1": "Recall at 1",
    "recall5": "Recall at 5",
    "recall10": "Recall at 10",
}
_FLOORS = {
    RANDOM: "random sentence",
    REPEAT: "last step again",
    READ_OUT: "ingredient list",
    EQUAL_STEPS: "equal steps",
}

Floors = Mapping[str, Mapping[str, float]]


def heading(key: str) -> str:
    plain = key.removeprefix(ORACLE)
    return _HEADINGS[plain] + " (oracle)" * (plain != key) if plain in _HEADINGS else key


@dataclass(frozen=True)
class Score:
    value: float
    interval: Interval | None = None
    is_best: bool = False
    digits: int = 1
    deviation: float | None = None

    def __str__(self) -> str:
        return " ± ".join(f"{each:z.{self.digits}f}" for each in (self.value, self.deviation) if each is not None)

    @property
    def range(self) -> str:
        return " to ".join(f"{end:.{self.digits}f}" for end in self.interval or ())


Cell = str | int | float | bool | Score | None
Row = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    note: str = ""
    reference_rows: Sequence[Row] = ()
    """Floors and chance levels, set apart below the others."""
    details: Sequence[str] = ()
    """Columns that help the first to name a row. A phone shows them within it, so that they stay in view."""

    @property
    def all_rows(self) -> list[Row]:
        return [*self.rows, *self.reference_rows]

    @property
    def columns(self) -> list[str]:
        """Those that hold anything."""
        keys = dict.fromkeys(key for row in self.all_rows for key in row)
        return [key for key in keys if any(row.get(key) not in (None, "") for row in self.all_rows)]

    @property
    def numeric_columns(self) -> set[str]:
        worded = {key for row in self.all_rows for key, value in row.items() if isinstance(value, str | bool)}
        return set(self.columns) - worded


def scores(metrics: Mapping[str, float], names: Sequence[str], intervals: Mapping[str, Interval] | None = None) -> Row:
    return {name: Score(metrics[name], (intervals or {}).get(name)) if name in metrics else None for name in names}


def with_best_marked(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """By the digits that are shown. Where those are all the same, nothing is the best."""
    marked = [dict(row) for row in rows]
    for name in names:
        found = [(row, score) for row in marked if isinstance(score := row.get(name), Score)]
        shown = {float(str(score)) for _, score in found}
        best = (max if higher_is_better(name) else min)(shown) if len(shown) > 1 else None
        for row, score in found:
            row[name] = replace(score, is_best=float(str(score)) == best)
    return marked


def floor_name(key: str) -> str:
    return f"Floor: {_FLOORS.get(key, key)}"


def fair_floors(floors: Floors, protocol: ProtocolName) -> Floors:
    """Under their names in a report. A captioner never sees the true earlier steps that one floor copies."""
    fair = (key for key in floors if (key, protocol) != (REPEAT, "paragraph"))
    return {floor_name(key): floors[key] for key in fair}


def floor_rows(floors: Floors, names: Sequence[str]) -> list[Row]:
    return [{"System": name, **scores(metrics, names)} for name, metrics in floors.items() if metrics.keys() & names]
