"""A prepared dataset's records under other splits, with nothing encoded again."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from raycipe.data.dataset import Dataset, Piece
from raycipe.data.manifest import MANIFEST, WORK_FILES, Tally, work_folder
from raycipe.data.preparation.shards import Totals, write_shard
from raycipe.data.preparation.staging import SHARD_FEATURE_BYTES, SHARD_PROCEDURES
from raycipe.errors import UserError
from raycipe.storage.documents import digest, now
from raycipe.storage.store import OwnFiles, StoreLike, open_store
from raycipe_models.records import SPLITS


def resplit(dataset: Dataset, name: str, splits: Mapping[str, str], store: StoreLike = None) -> Dataset:
    """A new dataset of the records that `splits` names (id -> split), with counts and statistics of its own."""
    if not splits or not set(splits.values()) <= set(SPLITS):
        raise UserError(f"a dataset needs at least one record, and each in one of the splits {', '.join(SPLITS)}")
    parent, root = dataset.manifest, open_store(store).folder("dataset", name)
    request = digest([parent.request, parent.fingerprint, dict(splits)])
    before = Dataset.open(root) if (root / MANIFEST).is_file() else None
    if before is None or (before.manifest.request == request and before.damaged_files()):
        work, totals = work_folder(request), Totals()
        for number, (split, table) in enumerate(_shards(dataset, splits)):
            totals.add(write_shard(table, root, f"{work}/{split}-{number:06}", split))
        if lacking := len(splits) - sum(shard.procedures for shard in totals.shards):
            OwnFiles(root / work, WORK_FILES).delete()
            raise UserError(f"the dataset {dataset.name} lacks {lacking} of the {len(splits)} records to be split")
        counts_path = f"{work}/counts.json"
        totals.counts().write(root / counts_path)
        streams = {
            stream: parent.streams[stream].model_copy(update={"mean": own.mean, "std": own.std})
            for stream, own in totals.streams(None).items()
        }
        changes: dict[str, object] = {"name": name, "created": now(), "request": request, "counts_path": counts_path}
        references_digest = None
        if parent.references_path:
            changes["references_path"] = references_path = f"{work}/references.json"
            (references := dataset.other_references()).write(root / references_path)
            references_digest = digest(references.model_dump())
        fingerprint = totals.fingerprint(parent.verbs, references_digest)
        contents = {"fingerprint": fingerprint, "shards": totals.shards, "streams": streams}
        changes["named_splits"] = Tally()
        changes["ids_path"] = totals.write_ids(root, work)
        changes["ids_sha256"] = totals.ids_sha256
        parent.model_copy(update=changes | contents).create(root / MANIFEST)
    made = Dataset.open(root)
    if made.manifest.request != request:
        raise UserError(f"the dataset {name!r} exists and holds other records or splits. Choose another name")
    return made


def _shards(dataset: Dataset, splits: Mapping[str, str]) -> Iterator[tuple[str, pa.Table]]:
    waiting: dict[str, list[pa.Table]] = {}
    for shard in dataset.manifest.shards:
        table = Piece(dataset.root / shard.path, shard).read(list(dataset.manifest.streams))
        labels = pa.array([splits.get(id_) for id_ in table["id"].to_pylist()], pa.string())
        table = table.set_column(table.column_names.index("split"), "split", labels)
        for split in pc.unique(labels.drop_null()).to_pylist():
            held = waiting.setdefault(split, [])
            held.append(table.filter(pc.equal(labels, split)))
            if sum(map(len, held)) >= SHARD_PROCEDURES or sum(part.nbytes for part in held) >= SHARD_FEATURE_BYTES:
                yield split, pa.concat_tables(waiting.pop(split))
    for split, held in waiting.items():
        yield split, pa.concat_tables(held)
