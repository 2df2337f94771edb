"""Removing what nothing needs.

Versions, finished datasets and banks, and all that lets a run go on are never touched. Nor is the feature cache:
reading it leaves no trace, so its age does not say whether a job is using it.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from raycipe.data.manifest import MANIFEST, Manifest
from raycipe.errors import UserError
from raycipe.registry.registry import Registry
from raycipe.runtime.location import Location
from raycipe.runtime.store import Store, StoreLike, open_store
from raycipe.training.checkpoints import Checkpoints
from raycipe.training.run import Run
from raycipe.transfer import bank

MIN_UNFINISHED_HOURS = 1
"""Files without a marker may belong to a job that is still going on."""
MIN_PAYLOAD_AGE_HOURS = MIN_UNFINISHED_HOURS
"""Its earlier name."""

# A store may be a folder that has a `banks/` or `benchmarks/` of the user's own.
_BANK = re.compile(r"[0-9a-f]{24}")
_BENCHMARK = re.compile(r"benchmark-\d{8}-\d{6}-[0-9a-f]{4}")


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
        (_unclaimed_payloads(store), abandoned_hours),
        (_spare_checkpoints(store), older_than_hours),
        (_unfinished_preparations(store), abandoned_hours),
        (_unfinished_banks(store), abandoned_hours),
        (_benchmark_scratch(store), abandoned_hours),
    )
    leftovers = []
    for places, hours in searches:
        for place, reason in places:
            files = list(place.files())
            if files and time.time() - max(file.modified for file in files) >= 3600 * hours:
                leftovers.append(Leftover(place.relative_to(store.root), reason, sum(file.size for file in files)))
                if not dry_run:
                    place.delete()
    return leftovers


def _unclaimed_payloads(store: Store) -> Iterator[tuple[Location, str]]:
    for name in store.names("model"):
        folder = store.folder("model", name) / "files"
        payloads = folder.children()
        needed = {version.payload for version in Registry(store).versions(name)}
        yield from ((folder / payload, "belongs to no version") for payload in payloads if payload not in needed)


def _spare_checkpoints(store: Store) -> Iterator[tuple[Location, str]]:
    for run in Run.all(store):
        checkpoints = Checkpoints(run)
        names = checkpoints.names()  # first, so that none is of a job that starts after the checks below
        status, latest = run.status(), checkpoints.latest()
        if latest is None or status is None or status.state == "running":
            continue
        if Run(run.root, status.attempt).is_superseded():  # resumed, by a job that has written no status yet
            continue
        best = latest.ranked(run.record().config["validation"]["metric"])[:1]
        needed = {latest.name, *(validation.checkpoint for validation in best)}
        for name in names:
            if name not in needed:
                yield run.root / "checkpoints" / name, "neither the last nor the best checkpoint"
        yield run.root / "ray", "Ray Train's scratch files"


def _unfinished_preparations(store: Store) -> Iterator[tuple[Location, str]]:
    for name in store.names("dataset"):
        root = store.folder("dataset", name)
        finished = Manifest.read(root / MANIFEST).counts_path.partition("/")[0] if (root / MANIFEST).is_file() else None
        for work in root.children():
            if work.startswith("shards-"):
                yield (
                    root / work / "staging" if work == finished else root / work,
                    "an unfinished preparation",
                )


def _unfinished_banks(store: Store) -> Iterator[tuple[Location, str]]:
    for name in filter(_BANK.fullmatch, store.names("bank")):
        if not ((folder := store.folder("bank", name)) / bank.MARKER).is_file():
            yield folder, "an unfinished bank"


def _benchmark_scratch(store: Store) -> Iterator[tuple[Location, str]]:
    for name in filter(_BENCHMARK.fullmatch, store.names("benchmark")):
        yield store.folder("benchmark", name), "the data of a benchmark that was killed"
