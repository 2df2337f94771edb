"""The checks that every job makes before it uses a cluster."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from raycipe.errors import UserError
from raycipe.runtime.checks import Finding, Needs, check_nodes, check_place, live_nodes
from raycipe.runtime.cluster import is_connected, private_cores
from raycipe.runtime.location import Location

log = logging.getLogger(__name__)

_passed: dict[str, list[Needs]] = defaultdict(list)
"""By node id. A job asks again whenever it has waited for workers, and then only the new nodes cost anything."""


def preflight(
    *,
    writes: Sequence[Location] = (),
    reads: Sequence[Location] = (),
    java: bool = False,
    gpus: float = 0,
    nodes: bool = True,
) -> None:
    """Refuse a job that would fail later. The nodes are asked too, on a cluster that was joined."""
    for place in writes:
        _act_on(check_place(place))
    if nodes and is_connected() and not private_cores():
        needs = Needs(tuple(writes), tuple(reads), java, gpus)
        new = {node: name for node, name in live_nodes().items() if not any(n.covers(needs) for n in _passed[node])}
        if new:
            _act_on(finding for finding in check_nodes(new, needs) if java or finding.check != "java")
        for node in new:
            _passed[node].append(needs)


def _act_on(findings: Iterable[Finding]) -> None:
    failures = []
    for finding in findings:
        if finding.status == "failed":
            failures.append(finding.detail)
        elif finding.status == "warning":
            log.warning("%s", finding.detail)
    if failures:
        raise UserError("\n".join(failures))
