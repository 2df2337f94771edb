"""All the checks that jobs make, without a job, and a trial of the exchange between workers."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from raycipe.cluster.checks import Finding, Needs, check_java, check_nodes, check_place, live_nodes
from raycipe.cluster.connection import connect, private_cores
from raycipe.cluster.cuda import why_gpus_are_unused
from raycipe.cluster.reservation import Reservation
from raycipe.cluster.resources import Capacity
from raycipe.errors import UserError, WorkersLost
from raycipe.storage.store import StoreLike, open_store

_BUSY_MINUTES = 0.1
_REDUCTION_TIMEOUT = timedelta(minutes=2)


def doctor(
    store: StoreLike = None,
    *,
    workers: int = 1,
    gpus_per_worker: float | None = None,
    cpus_per_worker: float = 1,
    wait_minutes: float = 0,
) -> list[Finding]:
    """Check the store, and the cluster that a job would use. With `workers=0`, only what needs no Ray.

    With `wait_minutes`, an autoscaler is first asked for the workers' nodes, so that they are checked too.
    """
    if workers < 0 or not cpus_per_worker > 0 or not 0 <= (gpus_per_worker or 0) <= 1:
        raise UserError("--workers must be 0 or more, --cpus-per-worker above 0, and --gpus-per-worker from 0 to 1")
    root = open_store(store).root
    findings = list(check_place(root))
    writes = (root,) if findings[0].status == "ok" else ()
    if not workers:
        return [*findings, check_java([] if shutil.which("java") else ["this machine"], is_needed=False)]
    try:
        with connect():
            reservation = Reservation(cpus_per_worker, Capacity.of_cluster().gpus_per_worker(gpus_per_worker, workers))
            resources = _check_resources(workers, reservation, wait_minutes)
            findings += [
                _describe_cluster(),
                resources,
                *check_nodes(live_nodes(), Needs(writes, gpus=reservation.gpus)),
            ]
            if private_cores() and gpus_per_worker != 0 and (cause := why_gpus_are_unused()):
                findings.append(Finding("gpus", "failed", f"{cause}. Until then, jobs run on CPUs"))
            if all(finding.status != "failed" for finding in findings):
                findings += _check_reduction(workers, reservation)
    except UserError as error:
        findings.append(Finding("cluster", "failed", str(error)))
    return findings


def _describe_cluster() -> Finding:
    capacity = Capacity.of_cluster()
    if private_cores():
        size = f"none is running, so a job starts its own, on {private_cores()} core(s) and {capacity.live.gpus:g} GPU"
    else:
        size = f"{len(capacity.nodes)} node(s) with {capacity.live}"
        size += f", and it can grow to {capacity.limit}" * (capacity.limit not in (None, capacity.live))
    return Finding("cluster", "ok", size)


def _check_resources(workers: int, reservation: Reservation, wait_minutes: float) -> Finding:
    try:
        Capacity.of_cluster().require(workers, reservation.cpus, reservation.gpus)
        if wait_minutes > 0:
            reservation.wait_for(workers, workers, wait_minutes)
    except UserError as error:
        return Finding("resources", "failed", str(error))
    if Capacity.of_live_nodes().workers_that_fit(reservation.cpus, reservation.gpus) >= workers:
        return Finding("resources", "ok", f"{reservation.describe(workers)} fit")
    why = "need nodes that are not up, so a job will wait for them. --wait-minutes starts them and checks them too"
    return Finding("resources", "warning", f"{reservation.describe(workers)} {why}")


def _check_reduction(workers: int, reservation: Reservation) -> Iterator[Finding]:
    """Among the workers that were asked about, and at least two, or one a node, where they fit."""
    from raycipe.cluster.worker_group import backend_for, run_on_workers

    live = Capacity.of_live_nodes()
    nodes = sum(node.workers_that_fit(reservation.cpus, reservation.gpus) > 0 for node in live.nodes)
    most = int(min(max(workers, nodes, 2), live.workers_that_fit(reservation.cpus, reservation.gpus)))
    if not most:
        return
    try:
        count = reservation.wait_for(min(2, most), most, _BUSY_MINUTES)
    except UserError:
        count = 0
    try:
        work = partial(_reduce, reservation.gpus)
        has_run = count and run_on_workers(work, "doctor", count, reservation, spread=True, timeout=_REDUCTION_TIMEOUT)
    except (UserError, WorkersLost) as error:
        fix = "They must reach each other on all TCP ports; NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME choose a network"
        yield Finding("reduction", "failed", f"{count} worker(s) failed: {str(error).splitlines()[0]}. {fix}")
    else:
        if has_run:
            yield Finding(
                "reduction", "ok", f"{count} worker(s) added up a tensor with {backend_for(reservation.gpus)}"
            )
        else:
            yield Finding("reduction", "warning", "not tried, as other jobs hold the room")


def _reduce(gpus: float) -> None:
    import torch
    from torch import distributed

    from raycipe.cluster.worker_group import take_device

    size = distributed.get_world_size()
    ranks = torch.full((1 << 20,), float(distributed.get_rank()), device=take_device(gpus))
    distributed.all_reduce(ranks)
    if not ranks.eq(sum(range(size))).all():
        raise UserError("the sum is wrong")
