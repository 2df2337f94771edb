"""The papers' own rows. They stand in tables of their own, because their data and features are not the user's."""

from collections.abc import Collection

from raycipe.evaluation import published
from raycipe.evaluation.metric_names import HEADLINE_METRICS, ORACLE, ProtocolName
from raycipe.reports.tables import Row, Table, scores

_LANDMARK = "These are landmarks: they compare with yours only on the same data and features."


def paper_tables(protocols: Collection[ProtocolName]) -> list[Table]:
    return [table() for protocol, table in (("paragraph", _svpc), ("step", _gepsan)) if protocol in protocols]


def _svpc() -> Table:
    rows: list[Row] = [
        {"System": system, **scores(metrics, list(metrics))} for system, metrics in published.SVPC.items()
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
