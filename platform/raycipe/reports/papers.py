"""The papers' own rows. They stand in tables of their own, because their data and features are not the user's."""

from collections.abc import Collection

from raycipe.evaluation import published
from raycipe.evaluation.metric_names import ORACLE, ProtocolName
from raycipe.reports.tables import HEADLINE_METRICS, Row, Table, scores

_SVPC_METRICS = (
    *("bleu1", "bleu4", "meteor", "cider", "rouge_l"),
    *("ingredient_recall", "ingredient_precision", "ingredient_f1"),
)
_SVPC = {
    "Transformer-XL": (37.8, 6.7, 14.8, 25.0, 31.5, 11.7, 19.5, 14.6),
    "Transformer-XL-I": (39.7, 8.8, 16.2, 38.5, 34.4, 19.7, 33.6, 24.8),
    "MART": (39.8, 7.7, 15.6, 35.9, 32.2, 13.0, 20.7, 16.0),
    "MART-I": (44.6, 10.2, 18.3, 49.7, 36.4, 21.6, 33.1, 26.2),
    "V": (39.4, 8.0, 15.3, 32.7, 32.1, 10.9, 19.3, 13.9),
    "VI": (45.3, 11.2, 19.3, 61.7, 37.4, 24.8, 40.3, 30.7),
    "VIV": (48.3, 11.9, 21.2, 73.8, 40.0, 34.7, 50.0, 40.8),
    "VIVT": (49.4, 12.1, 21.6, 77.3, 39.9, 35.5, 51.5, 42.0),
}
_LANDMARK = "These are landmarks: they compare with yours only on the same data and features."


def paper_tables(protocols: Collection[ProtocolName]) -> list[Table]:
    return [table() for protocol, table in (("paragraph", _svpc), ("step", _gepsan)) if protocol in protocols]


def _svpc() -> Table:
    rows: list[Row] = [
        {"System": system, **scores(dict(zip(_SVPC_METRICS, figures, strict=True)), _SVPC_METRICS)}
        for system, figures in _SVPC.items()
    ]
    source = "Nishimura et al., ACM Multimedia 2021, tables 2 and 4."
    return Table("Published for SVPC: 329 YouCook2 test videos, from video features", rows, f"{source} {_LANDMARK}")


def _gepsan() -> Table:
    names = [*HEADLINE_METRICS, *(ORACLE + name for name in HEADLINE_METRICS)]
    rows: list[Row] = [
        {"System": system, "Setting": setting, **scores(metrics, names)}
        for setting, systems in published.GEPSAN.items()
        for system, metrics in systems.items()
    ]
    source = "Abdelsalam et al., ICCV 2023. An oracle is the best of 5, and rare reference words are unknown tokens."
    title = "Published for GEPSAN: each setting has its own data, with UniVL features"
    return Table(title, rows, f"{source} {_LANDMARK}", details=["Setting"])
