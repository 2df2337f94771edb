"""What a dataset's folder holds besides its shards. The manifest is written last: without it there is no dataset."""

import re
import zlib
from typing import Any

from pydantic import BaseModel

from raycipe.storage.documents import Document
from raycipe_models.corpus import Counts, StreamInfo

_SHARD = r"(train|val|test)-\d{6}"
SHARD_FILES = rf"{_SHARD}-[0-9a-f]{{8}}\.parquet"
STAGED_FILES = rf"staged\.json|{_SHARD}\.(parquet|json)"
WORK_FILES = rf"{SHARD_FILES}|counts\.json|references\.json|ids\.bin|staging/({STAGED_FILES})"

MANIFEST = "manifest.json"
REPAIR = "Repeat the command that prepared the dataset, which repairs it"
EXAMPLES_KEPT = 5
_MORE_EXAMPLES = {"bad_video": 1000}
"""More examples are kept for these reasons, because each case has its own cause, which only decoding shows."""


def work_folder(request: str) -> str:
    return f"shards-{request[:12]}"


def is_work_folder(name: str) -> bool:
    return re.fullmatch(r"shards-[0-9a-f]{12}", name) is not None


def id_hash(id_: str) -> int:
    return zlib.crc32(id_.encode())


class Shard(BaseModel):
    path: str
    split: str
    procedures: int
    steps: int
    sha256: str


class Tally(BaseModel):
    """How often each thing happened, with the first few cases."""

    counts: dict[str, int] = {}
    examples: dict[str, list[str]] = {}

    def add(self, reason: str, example: str) -> None:
        self.counts[reason] = self.counts.get(reason, 0) + 1
        if len(examples := self.examples.setdefault(reason, [])) < _MORE_EXAMPLES.get(reason, EXAMPLES_KEPT):
            examples.append(example)

    def merge(self, other: "Tally") -> None:
        for reason, count in other.counts.items():
            self.counts[reason] = self.counts.get(reason, 0) + count
            kept = _MORE_EXAMPLES.get(reason, EXAMPLES_KEPT)
            self.examples[reason] = (self.examples.get(reason, []) + other.examples[reason])[:kept]

    def describe(self) -> str:
        return "; ".join(
            f"{count} {reason} (such as {self.examples[reason][0]})" for reason, count in self.counts.items()
        )


class CountsDocument(Counts, Document):
    """Apart from the manifest because it is large."""

    IF_CHANGED = "refuse"
    REMEDY = REPAIR


class Manifest(Document):
    IF_CHANGED = "warn"
    REMEDY = "Restore it from a copy, or repeat the command that prepared the dataset"

    name: str
    created: str
    fingerprint: str
    """Of the shards' contents: equal fingerprints mean equal data."""
    request: str
    """Of the sources and options, to recognise a preparation that was already done."""
    sources: list[str]
    options: dict[str, Any]
    synthetic: bool
    shards: list[Shard]
    streams: dict[str, StreamInfo]
    counts_path: str
    ids_path: str | None = None
    """Each record's `id_hash` as a little-endian uint32, in stored order. Early datasets have none."""
    ids_sha256: str | None = None
    """None in the datasets of earlier releases."""
    references_path: str | None = None
    """Of `OtherReferences`, where some videos were annotated more than once."""
    verbs: list[str]
    """The action vocabulary that came with the data, if any."""
    dropped: Tally
    """Records left out, by reason."""
    adjusted: Tally
    """Steps left out, clipped or without a stream, and other changes to records that were kept."""
    named_splits: Tally = Tally()
    """The files whose name or folder gave a split, by split."""


class StepSet(BaseModel):
    """One annotator's steps for one video."""

    sentences: list[str]
    times: list[tuple[float, float]]


class OtherReferences(Document):
    IF_CHANGED = "refuse"
    REMEDY = REPAIR

    videos: dict[str, list[StepSet]] = {}
