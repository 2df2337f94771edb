"""All the checks that jobs make, without a job."""

import shutil
from collections.abc import Iterator

from raycipe.errors import UserError
from raycipe.runtime.checks import Finding, Needs, check_java, check_nodes, check_place, live_nodes
from raycipe.runtime.cluster import connect, private_cores
from raycipe.runtime.resources import Capacity
from raycipe.runtime.store import StoreLike, open_store


def doctor(
    store: StoreLike = None, *, workers: int = 1, gpus_per_worker: float | None = None, cpus_per_worker: float = 1
) -> list[Finding]:
    """Check the store, and the cluster that a job would use. With `workers=0`, only what needs no Ray."""
    if workers < 0 or not cpus_per_worker > 0 or not 0 <= (gpus_per_worker or 0) <= 1:
        raise UserError("--workers must be 0 or more, --cpus-per-worker above 0, and --gpus-per-worker from 0 to 1")
    root = open_store(store).root
    findings = list(check_place(root))
    needs = Needs(writes=(root,) if findings[0].status == "ok" else ())
    if not workers:
        return [*findings, check_java([] if shutil.which("java") else ["this machine"], is_needed=False)]
    try:
        with connect():
            findings += _check_resources(workers, cpus_per_worker, gpus_per_worker)
            findings += check_nodes(live_nodes(), needs)
    except UserError as error:
        findings.append(Finding("cluster", "failed", str(error)))
    return findings


def _check_resources(workers: int, cpus: float, asked_gpus: float | None) -> Iterator[Finding]:
    most, live = Capacity.of_cluster(), Capacity.of_live_nodes()
    if private_cores():
        size = f"none is running, so a job starts its own, on {private_cores()} core(s) and {live.gpus:g} GPU"
    else:
        size = f"{len(live.groups)} node(s) with {live.cpus:g} CPU and {live.gpus:g} GPU"
        size += f", and it can grow to {most.cpus:g} CPU and {most.gpus:g} GPU" * (most.cpus > live.cpus)
    yield Finding("cluster", "ok", size)
    gpus = most.gpus_per_worker(asked_gpus)
    try:
        most.require(workers, cpus, gpus)
    except UserError as error:
        yield Finding("resources", "failed", str(error))
        return
    wanted = f"{workers} worker(s) with {cpus:g} CPU and {gpus:g} GPU each"
    if live.workers_that_fit(cpus, gpus) >= workers:
        yield Finding("resources", "ok", f"{wanted} fit")
    else:
        yield Finding("resources", "warning", f"{wanted} need nodes that are not up, so a job will wait for them")
