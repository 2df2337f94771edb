"""Removing what nothing needs.

Versions, finished datasets and banks, and all that lets a run go on are never touched. Nor is the feature cache:
reading it leaves no trace, so its age does not say whether a job is using it.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from raycipe.data.manifest import MANIFEST, STAGED_FILES, WORK_FILES, Manifest, is_work_folder
from raycipe.errors import UserError
from raycipe.registry.registry import Registry
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.run import Run
from raycipe.serving import bank
from raycipe.storage.documents import passing_over_damage
from raycipe.storage.store import OwnFiles, Store, StoreLike, open_store

MIN_UNFINISHED_HOURS = 1
"""Files without a marker may belong to a job that is still going on."""

# A store may be a folder that has a `banks/` or `benchmarks/` of the user's own.
_BANK = re.compile(r"[0-9a-f]{24}")
_BENCHMARK = re.compile(r"benchmark-\d{8}-\d{6}-[0-9a-f]{4}")
_ALL = r"(?s).*"

_Finds = Iterator[tuple[OwnFiles, str]]


@dataclass(frozen=True)
class Leftover:
    path: str
    reason: str
    bytes: int


def clean(store: StoreLike = None, *, dry_run: bool = False, older_than_hours: float = 24) -> list[Leftover]:
    if not older_than_hours >= 0:
        raise UserError(f"--older-than must be 0 or more hours, not {older_than_hours}")
    store = open_store(store)
    abandoned_hours = max(older_than_hours, MIN_UNFINISHED_HOURS)
    searches = (
        ("model", _unclaimed_payloads, abandoned_hours),
        ("run", _spare_checkpoints, older_than_hours),
        ("dataset", _unfinished_preparations, abandoned_hours),
        ("bank", _unfinished_bank, abandoned_hours),
        ("benchmark", _benchmark_scratch, abandoned_hours),
    )
    leftovers = []
    for kind, search, hours in searches:
        for name in store.names(kind):
            with passing_over_damage():
                for own, reason in search(store, name):
                    files = list(own)
                    if files and time.time() - max(file.modified for file in files) >= 3600 * hours:
                        size = sum(file.size for file in files)
                        leftovers.append(Leftover(own.folder.relative_to(store.root), reason, size))
                        if not dry_run:
                            # Markers go first, so that no half of a thing is taken for a whole.
                            own.folder.delete_contents(
                                sorted(files, key=lambda f: not f.location.name.endswith(".json"))
                            )
    return leftovers


def _unclaimed_payloads(store: Store, name: str) -> _Finds:
    return ((own, "belongs to no version") for own in Registry(store).unclaimed_payloads(name))


def _spare_checkpoints(store: Store, name: str) -> _Finds:
    if not (run := Run.named(name, store)).exists():
        return
    checkpoints = Checkpoints(run)
    names = checkpoints.names()  # first, so that none is of a job that starts after the checks below
    status, latest = run.status(), checkpoints.latest()
    if latest is None or status is None or status.state == "running":
        return
    if Run(run.root, status.attempt).is_superseded():  # resumed, by a job that has written no status yet
        return
    best = latest.ranked(run.record().config["validation"]["metric"])[:1]
    needed = {latest.name, *(validation.checkpoint for validation in best)}
    for spare in names:
        if spare not in needed:
            yield checkpoints.own_files(spare), "neither the last nor the best checkpoint"
    yield OwnFiles(run.root / "ray", _ALL), "Ray Train's scratch files"


def _unfinished_preparations(store: Store, name: str) -> _Finds:
    root = store.folder("dataset", name)
    if not (works := list(filter(is_work_folder, root.children()))):
        return
    finished = set()
    if (root / MANIFEST).is_file():
        manifest = Manifest.read(root / MANIFEST)
        finished = {path.partition("/")[0] for path in (manifest.counts_path, *(s.path for s in manifest.shards))}
    for work in works:
        own = OwnFiles(root / work / "staging", STAGED_FILES) if work in finished else OwnFiles(root / work, WORK_FILES)
        yield own, "an unfinished preparation"


def _unfinished_bank(store: Store, name: str) -> _Finds:
    if _BANK.fullmatch(name) and not ((folder := store.folder("bank", name)) / bank.MARKER).is_file():
        yield OwnFiles(folder, bank.VECTOR_FILES), "an unfinished bank"


def _benchmark_scratch(store: Store, name: str) -> _Finds:
    if _BENCHMARK.fullmatch(name):
        yield OwnFiles(store.folder("benchmark", name), _ALL), "the data of a benchmark that was killed"
