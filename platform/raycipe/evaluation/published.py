"""The scores in GEPSAN's and SVPC's papers, to print beside ours."""

from raycipe.evaluation.metric_names import ORACLE

GEPSAN_METRICS = ("ing", "verb", "bleu1", "bleu4", "meteor")
_Scores = tuple[float, float, float, float, float]


def _row(single: _Scores, best_of_5: _Scores) -> dict[str, float]:
    names = [*GEPSAN_METRICS, *(ORACLE + name for name in GEPSAN_METRICS)]
    return dict(zip(names, [*single, *best_of_5], strict=True))


GEPSAN: dict[str, dict[str, dict[str, float]]] = {
    "recipe1m text": {
        "gepsan": _row((27.2, 28.5, 25.9, 7.5, 11.2), (37.2, 36.2, 32.2, 10.7, 14.6)),
        "sener-yao": _row((27.0, 29.4, 24.1, 7.8, 11.3), (34.7, 34.6, 31.7, 9.4, 14.2)),
    },
    "youcook2 text seen": {
        "gepsan": _row((32.7, 35.2, 35.0, 8.5, 14.4), (44.6, 43.7, 43.0, 12.3, 18.4)),
        "sener-yao": _row((29.1, 32.9, 31.0, 7.3, 12.8), (40.0, 39.2, 39.6, 8.8, 16.1)),
    },
    "youcook2 text unseen": {
        "gepsan": _row((28.9, 33.7, 33.0, 7.2, 13.2), (41.7, 42.9, 41.4, 11.0, 17.3)),
        "sener-yao": _row((26.9, 31.8, 30.6, 6.6, 12.2), (38.4, 38.8, 39.3, 8.6, 15.8)),
    },
    "youcook2 video seen": {
        "gepsan": _row((25.6, 30.8, 28.9, 5.8, 11.8), (36.7, 38.4, 37.1, 9.3, 15.7)),
        "sener-yao": _row((19.6, 27.5, 25.8, 4.0, 9.8), (32.2, 34.2, 35.0, 5.9, 13.7)),
    },
    "youcook2 video unseen": {
        "gepsan": _row((21.5, 29.9, 27.6, 4.8, 10.8), (31.6, 37.8, 35.6, 7.9, 14.5)),
        "sener-yao": _row((16.8, 26.9, 25.1, 3.1, 9.2), (27.8, 31.6, 33.1, 4.4, 12.3)),
    },
    "youcook2 video zero-shot": {
        "gepsan": _row((16.5, 24.1, 23.0, 2.2, 8.3), (30.0, 28.7, 31.4, 3.7, 11.6)),
    },
}
"""Setting, task, metric. From Abdelsalam et al., ICCV 2023, tables 1 to 4.

The zero-shot text row is left out: we could not read its cells with certainty.
"""

_SVPC_METRICS = (
    *("bleu1", "bleu4", "meteor", "cider", "rouge_l"),
    *("ingredient_recall", "ingredient_precision", "ingredient_f1"),
)
_SVPC_ROWS = {
    "Transformer-XL": (37.8, 6.7, 14.8, 25.0, 31.5, 11.7, 19.5, 14.6),
    "Transformer-XL-I": (39.7, 8.8, 16.2, 38.5, 34.4, 19.7, 33.6, 24.8),
    "MART": (39.8, 7.7, 15.6, 35.9, 32.2, 13.0, 20.7, 16.0),
    "MART-I": (44.6, 10.2, 18.3, 49.7, 36.4, 21.6, 33.1, 26.2),
    "V": (39.4, 8.0, 15.3, 32.7, 32.1, 10.9, 19.3, 13.9),
    "VI": (45.3, 11.2, 19.3, 61.7, 37.4, 24.8, 40.3, 30.7),
    "VIV": (48.3, 11.9, 21.2, 73.8, 40.0, 34.7, 50.0, 40.8),
    "VIVT": (49.4, 12.1, 21.6, 77.3, 39.9, 35.5, 51.5, 42.0),
}
SVPC = {system: dict(zip(_SVPC_METRICS, row, strict=True)) for system, row in _SVPC_ROWS.items()}
"""System, metric. From Nishimura et al., ACM Multimedia 2021, tables 2 and 4."""
