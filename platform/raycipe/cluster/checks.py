"""What can be known to go wrong before a job starts. `raycipe doctor` shows these findings, and jobs act on them."""

import logging
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from raycipe.cluster.connection import is_connected, on_node, private_cores
from raycipe.cluster.cuda import require_cuda
from raycipe.cluster.ray_internals import user_error_in
from raycipe.cluster.reservation import reserved
from raycipe.errors import UserError
from raycipe.storage.aws import AwsSettings
from raycipe.storage.location import Location, NoConditionalWrites, NotFound
from raycipe.storage.retry import without_retries
from raycipe.storage.store import is_in_working_dir
from raycipe.utils.versions import code_versions

log = logging.getLogger(__name__)

_NODE_SECONDS = 600
"""A node may first have to install the job's runtime environment."""
_FREE_GPU_SECONDS = 3
_MUST_MATCH = ("source_sha256", "torch")
_NOT_COMPARED = ("git", "python", "ray")
"""An upload has no git, and Ray itself turns away a node with another Python or Ray."""
_USE_SHARED_STORAGE = "On a cluster of several machines, use s3://bucket/prefix or a folder that all of them mount"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str


@dataclass(frozen=True)
class Needs:
    """What a job asks of every node."""

    writes: tuple[Location, ...] = ()
    reads: tuple[Location, ...] = ()
    java: bool = False
    gpus: float = 0
    """A worker's share of a GPU."""

    def covers(self, other: "Needs") -> bool:
        def within(places: Sequence[Location], folders: Sequence[Location]) -> bool:
            return all(any(f"{place}/".startswith(f"{folder}/") for folder in folders) for place in places)

        can_read = within(other.reads, self.reads + self.writes)
        has_tools = self.java >= other.java and bool(self.gpus) >= bool(other.gpus)
        return can_read and within(other.writes, self.writes) and has_tools


@contextmanager
def _probe_in(place: Location) -> Iterator[Location]:
    probe = place / f".unfinished-probe-{uuid.uuid4().hex}"
    try:
        yield probe
    finally:
        with suppress(UserError), without_retries():
            probe.delete()


def check_place(place: Location) -> Iterator[Finding]:
    """From this process: can a job keep its results here?"""
    if is_in_working_dir(place):
        why = "lies in Ray's temporary copy of --working-dir, which is deleted after the job"
        yield Finding("writing", "failed", f"{place} {why}. Give an S3 prefix or an absolute path")
        return
    try:
        with _probe_in(place) as probe:
            probe.children()  # SeaweedFS would answer a write to a mistyped bucket by making it
            probe.write_bytes(b"first")
            probe.delete()
    except UserError as error:
        yield Finding("writing", "failed", f"cannot write to {place}: {str(error).split(f'{probe}: ')[-1]}")
        return
    yield Finding("writing", "ok", str(place))
    try:
        with _probe_in(place) as probe:
            trouble = None if probe.create(b"first") and not probe.create(b"second") else "a file was overwritten"
    except NoConditionalWrites as error:
        trouble = str(error)
    except UserError as error:
        yield Finding("conditional writes", "failed", str(error))
        return
    if trouble:
        fix = "Use an S3 server that honours If-None-Match, or a file system with hard links"
        yield Finding("conditional writes", "failed", f"{place} has no conditional writes ({trouble}). {fix}")
    else:
        yield Finding("conditional writes", "ok", "of two writers only the first wins")


@dataclass(frozen=True)
class _NodeReport:
    troubles: list[str]
    versions: dict[str, str]
    has_java: bool


def _inspect_node(probes: Sequence[Location], reads: Sequence[Location], aws: AwsSettings) -> _NodeReport:
    aws.apply()
    troubles = []
    for place in [*probes, *reads]:
        shown = place.parent if place in probes else place
        try:
            if place in probes:
                place.read_bytes()
                with _probe_in(shown) as own:
                    own.write_bytes(b"")
            elif next(place.files(), None) is None:
                raise NotFound
        except NotFound:
            troubles.append(f"{shown} is local to the driver's machine. {_USE_SHARED_STORAGE}")
        except UserError as error:
            troubles.append(str(error))
    return _NodeReport(troubles, code_versions(), shutil.which("java") is not None)


def live_nodes() -> dict[str, str]:
    """Each node's id, and how to call it in a message."""
    import ray

    return {n["NodeID"]: f"{n['NodeManagerAddress']} ({n['NodeID'][:8]})" for n in ray.nodes() if n["Alive"]}


def check_nodes(nodes: Mapping[str, str], needs: Needs) -> Iterator[Finding]:
    """From a worker on each node: the places, the versions, Java and CUDA."""
    answers = _ask(nodes, needs)
    reports = {name: answer for name, answer in answers.items() if isinstance(answer, _NodeReport)}
    troubles = {name: answer for name, answer in answers.items() if isinstance(answer, str)}
    troubles |= {name: report.troubles[0] for name, report in reports.items() if report.troubles}
    if troubles:
        name, trouble = next(iter(troubles.items()))
        yield Finding("nodes", "failed", f"on {len(troubles)} of {len(answers)} nodes, such as {name}: {trouble}")
    else:
        places = ", ".join(map(str, needs.writes + needs.reads))
        yield Finding("nodes", "ok", f"all {len(answers)} answer" + f", and reach {places}" * bool(places))
    yield compare_versions(code_versions(), {name: report.versions for name, report in reports.items()})
    yield check_java([name for name, report in reports.items() if not report.has_java], is_needed=needs.java)
    if needs.gpus:
        yield from _check_gpus({node: name for node, name in nodes.items() if name in reports}, needs.gpus)


def _check_gpus(nodes: Mapping[str, str], share: float) -> Iterator[Finding]:
    """On a GPU that Ray grants: a trial on another job's could take the memory that it needs."""
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    having = {n["NodeID"]: n["NodeManagerAddress"] for n in ray.nodes() if n["Resources"].get("GPU")}
    compute: Any = ray.remote(num_cpus=0, num_gpus=share, max_retries=0)(require_cuda)
    tasks, models, troubles = {}, set(), {}
    with ExitStack() as held:
        # The label names the node to Ray, and the address tells an autoscaler that no new node would do.
        groups = {
            node: held.enter_context(
                reserved([{"GPU": share, f"node:{address}": 0.001}], bundle_label_selector=[{"ray.io/node-id": node}])
            )
            for node, address in having.items()
            if node in nodes
        }
        deadline = time.monotonic() + _FREE_GPU_SECONDS
        for node, group in groups.items():
            if group.wait(max(1, round(deadline - time.monotonic()))):
                tasks[node] = compute.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group)).remote()
        for node, task in tasks.items():
            try:
                models.add(ray.get(task, timeout=_NODE_SECONDS))
            except ray.exceptions.RayError as error:
                if node in live_nodes():
                    troubles[nodes[node]] = str(user_error_in(error) or error)
    if troubles:
        name, trouble = next(iter(troubles.items()))
        yield Finding("gpus", "failed", f"on {len(troubles)} of {len(groups)} GPU nodes, such as {name}: {trouble}")
    elif groups:
        tried = f"CUDA computes on {len(tasks)} node(s)" + f", with {', '.join(sorted(models))}" * bool(models)
        busy = len(groups) - len(tasks)
        yield Finding("gpus", "ok" if tasks else "warning", tried + f"; {busy} had no GPU free to try" * bool(busy))


def _ask(nodes: Mapping[str, str], needs: Needs) -> dict[str, _NodeReport | str]:
    """Each node's report, or why there is none. A node that dies meanwhile is left out."""
    import ray

    answers: dict[str, _NodeReport | str] = {}
    inspect: Any = ray.remote(num_cpus=0)(_inspect_node)
    with ExitStack() as written:
        probes = [written.enter_context(_probe_in(place)) for place in needs.writes]
        for probe in probes:
            probe.write_bytes(b"")
        # What the driver cannot find either is the job's own business to report.
        reads = [place for place in needs.reads if next(place.files(), None)]
        aws = AwsSettings.of_this_process()
        tasks = {node: inspect.options(scheduling_strategy=on_node(node)).remote(probes, reads, aws) for node in nodes}
        ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=_NODE_SECONDS)
        for node, task in tasks.items():
            try:
                answers[nodes[node]] = ray.get(task, timeout=1)
            except ray.exceptions.RayError as error:
                if node in live_nodes():
                    said = str(error).strip().splitlines()[-1:]
                    answers[nodes[node]] = f"no worker runs ({''.join(said)}). Install the same Raycipe on every node"
    return answers


def compare_versions(own: Mapping[str, str], by_node: Mapping[str, Mapping[str, str]]) -> Finding:
    """A build's suffix is left out, so that a head with PyTorch for CPUs may drive workers with PyTorch for CUDA."""
    different = {
        key: f"{'the Raycipe source' if key == 'source_sha256' else key} is {versions.get(key, 'missing')[:12]} "
        f"on {node} and {own.get(key, 'missing')[:12]} in the driver"
        for node, versions in by_node.items()
        for key in sorted({*own, *versions} - {*_NOT_COMPARED})
        if versions.get(key, "").partition("+")[0] != own.get(key, "").partition("+")[0]
    }
    if not different:
        return Finding("versions", "ok", "the same code and libraries on every node")
    fix = "Install the same everywhere" + ", or submit the job with --working-dir" * ("source_sha256" in different)
    is_fatal = any(key in different for key in _MUST_MATCH)
    return Finding("versions", "failed" if is_fatal else "warning", f"{'; '.join(different.values())}. {fix}")


def check_java(lacking: Sequence[str], *, is_needed: bool) -> Finding:
    if not lacking:
        return Finding("java", "ok", "on the PATH")
    detail = f"there is no `java` on the PATH of {', '.join(lacking)}. METEOR needs it: install default-jre-headless"
    return Finding("java", "failed" if is_needed else "warning", detail)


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
