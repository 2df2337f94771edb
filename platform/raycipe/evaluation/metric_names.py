"""The names of the metrics, and which of them a task has."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from raycipe_models.task import AnyTask

ProtocolName = Literal["step", "paragraph", "dense"]

ORACLE = "oracle_"
SENTENCE = "sentence_"
DISTINCT = "distinct_candidates"
BLEU = tuple(f"bleu{n}" for n in range(1, 5))
VARIETY = tuple(f"{kind}{n}" for kind in ("repetition", "diversity") for n in range(1, 5))
MENTIONS: dict[ProtocolName, tuple[str, ...]] = {
    "step": ("ing", "verb"),
    "paragraph": ("ingredient_recall", "ingredient_precision", "ingredient_f1"),
    "dense": (),
}
SEGMENT = ("segment_precision", "segment_recall", "segment_f1")
HEADLINE_METRICS = (
    *("bleu1", "bleu4", "meteor", "cider", "rouge_l", "ing", "verb"),
    *("ingredient_recall", "ingredient_precision", "ingredient_f1"),
    *SEGMENT,
)
"""Those that reports and summaries show."""
_PROTOCOLS: dict[str, ProtocolName] = {"next_step": "step", "caption": "paragraph", "steps": "dense"}


def protocol_of(task_type: "type[AnyTask]") -> ProtocolName:
    return _PROTOCOLS[task_type.predicts]


def text_metrics(task_type: "type[AnyTask]") -> list[str]:
    """Every name that scoring can give for this task."""
    if protocol_of(task_type) == "dense":
        return list(SEGMENT)
    averaged = [SENTENCE + name for name in (*BLEU, "meteor")]
    names = [*BLEU, "meteor", "cider", "rouge_l", *MENTIONS[protocol_of(task_type)], *VARIETY, *averaged]
    return [*names, *(ORACLE + name for name in names), DISTINCT] if task_type.can_sample else names
