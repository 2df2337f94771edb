"""Generated data for the platform cases, in a corner of the store that is removed afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlparse

from raycipe.benchmarks.workloads import Workload
from raycipe.data.dataset import Dataset
from raycipe.data.manifest import MANIFEST, CountsDocument, Manifest, Tally
from raycipe.data.preparation.shards import write_shard
from raycipe.data.preparation.staging import SHARD_PROCEDURES
from raycipe.storage.documents import digest, now
from raycipe.storage.store import Store, StoreLike, fresh_name, open_store


@contextmanager
def scratch_store(store: StoreLike) -> Iterator[Store]:
    scratch = Store(open_store(store).root / "benchmarks" / fresh_name("benchmark"))
    try:
        yield scratch
    finally:
        scratch.root.delete()


def kind_of(store: Store) -> str:
    return urlparse(str(store)).scheme.upper() or "folder"


def write_dataset(workload: Workload, size: int, store: Store) -> Dataset:
    """Only a training split, so that a run on it never validates. The counts are those of the whole vocabulary."""
    name, corpus = fresh_name("random"), workload.corpus
    root = store.folder("dataset", name)
    tables = (
        workload.records(min(SHARD_PROCEDURES, size - first), seed=first) for first in range(0, size, SHARD_PROCEDURES)
    )
    shards = [write_shard(table, root, f"train-{index:06}", "train").shard for index, table in enumerate(tables)]
    CountsDocument(**corpus.counts.model_dump()).write(root / "counts.json")
    fingerprint = digest([shard.sha256 for shard in shards])
    Manifest(
        name=name,
        created=now(),
        fingerprint=fingerprint,
        request=fingerprint,
        sources=["random records"],
        options={"encoder": None},
        synthetic=True,
        shards=shards,
        streams=dict(corpus.streams),
        counts_path="counts.json",
        verbs=list(corpus.verbs),
        dropped=Tally(),
        adjusted=Tally(),
    ).write(root / MANIFEST)
    return Dataset.open(root)
