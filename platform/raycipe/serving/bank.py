"""Training sentences in two spaces at once. Encoding them is slow, so a bank is made once and kept in the store."""

import hashlib
import logging
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from raycipe.data.dataset import Dataset
from raycipe.errors import Damaged, UserError
from raycipe.registry.version import Version
from raycipe.serving.bridge import describe, same_space
from raycipe.storage.documents import Document, digest, read_verified, write_files
from raycipe.storage.location import Location, NotFound
from raycipe.storage.store import Store
from raycipe.utils.terminal import Progress
from raycipe_models.corpus import StreamInfo
from raycipe_models.encoders.loading import reload_encoder
from raycipe_models.records import step_means, unnest

log = logging.getLogger(__name__)

MARKER = "bank.json"
_VECTORS = "vectors.safetensors"
_PARTS = r"part-[0-9a-f]{16}\.json"
VECTOR_FILES = rf"[0-9a-f]{{8}}-{_VECTORS}|{_PARTS}"
_MOST_SHARDS = 16
_SENTENCES_AT_ONCE = 100


class BankRecord(Document):
    IF_CHANGED = "refuse"

    dataset: str
    sentences: list[str]
    files: dict[str, str]


class BankPart(Document):
    """Kept until the bank is whole, so that a job that was stopped goes on from there."""

    IF_CHANGED = "refuse"

    vectors: list[list[float]]


class _SentencesRecord(BankRecord):
    REMEDY = "Export the model again"

    stream: StreamInfo


@dataclass(frozen=True)
class Sentences:
    """The part of a dataset that banks are made of. An export carries it in the dataset's place."""

    name: str
    """The dataset's."""
    stream: StreamInfo
    sentences: list[str]
    vectors: np.ndarray

    @classmethod
    def sample(cls, dataset: Dataset, size: int) -> Self:
        return cls(dataset.name, dataset.manifest.streams["text"], *_sample(dataset, size))

    @classmethod
    def find(cls, folder: Location) -> Self | None:
        if not (folder / MARKER).is_file():
            return None
        record = _SentencesRecord.read(folder / MARKER)
        if len(record.files) != 1 or not re.fullmatch(VECTOR_FILES, min(record.files)):
            raise Damaged(f"{folder / MARKER} is damaged: it must list one file of vectors. {record.REMEDY}")
        (data,) = read_verified(folder, record.files).values()
        return cls(record.dataset, record.stream, record.sentences, load(data)["vectors"])

    def to_files(self) -> dict[str, bytes]:
        """The marker comes last."""
        data = save({"vectors": self.vectors})
        files = {_file_name(data): hashlib.sha256(data).hexdigest()}
        record = _SentencesRecord(dataset=self.name, sentences=self.sentences, files=files, stream=self.stream)
        return {_file_name(data): data, MARKER: record.to_bytes()}


def own_dataset(version: Version, store: Store) -> Dataset | None:
    return Dataset.with_fingerprint(version.lineage.data_fingerprint, [version.lineage.dataset], store)


def carried_sentences(version: Version, store: Store, export: Location | None = None) -> Sentences | None:
    """Those in its exported folder, else those that came into this store with it."""
    return (export and Sentences.find(export)) or Sentences.find(_kept_for(version, store))


def keep_sentences(sentences: Sentences, version: Version, store: Store) -> None:
    write_files(_kept_for(version, store), sentences.to_files())


def _kept_for(version: Version, store: Store) -> Location:
    return store.folder("bank", digest(["sentences", version.checksum])[:24])


def can_fill(source: Dataset | Sentences, stream: StreamInfo) -> bool:
    """Whether these sentences can be had in that stream's space."""
    own = source.manifest.streams["text"] if isinstance(source, Dataset) else source.stream
    return stream.encoder is not None or same_space(own, stream)


def bank_vectors(
    source: Dataset | Sentences, video: StreamInfo, text: StreamInfo, size: int, store: Store
) -> tuple[np.ndarray, np.ndarray]:
    """The same sentences in the video's space and in the model's."""
    spaces = [stream.model_dump(mode="json", include={"width", "encoder", "space"}) for stream in (video, text)]
    identity = source.manifest.fingerprint if isinstance(source, Dataset) else source.to_files()[MARKER].decode()
    folder = store.folder("bank", digest([identity, spaces, size])[:24])
    if was_built := (folder / MARKER).is_file():
        try:
            return _read(folder)
        except (Damaged, NotFound):
            log.warning("warning: the bank in %s is damaged, and is built again", folder)
    whole = Sentences.sample(source, size) if isinstance(source, Dataset) else source
    chosen = replace(whole, sentences=whole.sentences[:size], vectors=whole.vectors[:size])
    log.info("Building a bank of %d sentences of %s, once", len(chosen.sentences), chosen.name)
    data = save({"keys": _in_space(video, chosen, folder), "values": _in_space(text, chosen, folder)})
    files = write_files(folder, {_file_name(data): data})
    record = BankRecord(dataset=chosen.name, sentences=chosen.sentences, files=files)
    (record.write if was_built else record.create)(folder / MARKER)
    for name in folder.children():
        if re.fullmatch(_PARTS, name):
            (folder / name).delete()
    return _read(folder)


def _file_name(data: bytes) -> str:
    """By content, so that two jobs building the same bank cannot mix their files."""
    return f"{hashlib.sha256(data).hexdigest()[:8]}-{_VECTORS}"


def _read(folder: Location) -> tuple[np.ndarray, np.ndarray]:
    (data,) = read_verified(folder, BankRecord.read(folder / MARKER).files).values()
    arrays = load(data)
    return arrays["keys"], arrays["values"]


def _sample(dataset: Dataset, size: int) -> tuple[list[str], np.ndarray]:
    """Distinct training sentences with the dataset's own text features, from a bounded number of shards."""
    generator, pieces = np.random.default_rng(0), dataset.pieces("train")
    found: dict[str, np.ndarray] = {}
    for read, index in enumerate(generator.permutation(len(pieces))):
        if read >= _MOST_SHARDS and len(found) >= size:
            break
        records = pieces[index].read(["text"])
        steps = zip(unnest(records["sentence"])[0].to_pylist(), *step_means(records, "text"), strict=True)
        found |= {sentence: vector for sentence, vector, present in steps if present and sentence.strip()}
    if not found:
        raise UserError(f"the dataset {dataset.name} has no training sentences for a bank: give --bank-data another")
    distinct = list(found)
    sentences = [distinct[index] for index in generator.permutation(len(distinct))[:size]]
    return sentences, np.stack([found[sentence] for sentence in sentences])


def _in_space(stream: StreamInfo, source: Sentences, folder: Location) -> np.ndarray:
    if same_space(source.stream, stream):
        return source.vectors
    if stream.encoder is None:
        raise UserError(
            f"a bank needs sentences in the space of the features ({describe(stream)}), and the text of "
            f"{source.name} is not. Give --bank-data a dataset prepared with --text-features and that --feature-space"
        )
    encoder, sentences, parts = reload_encoder(stream.encoder), source.sentences, []
    with Progress("Encoding the bank", len(sentences), "sentence") as progress:
        for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
            some = sentences[first : first + _SENTENCES_AT_ONCE]
            file = folder / f"part-{digest([stream.encoder.model_dump(), some])[:16]}.json"
            try:
                parts.append(np.array(BankPart.read(file).vectors, np.float32))
            except (Damaged, NotFound):
                parts.append(encoder.encode(some))
                BankPart(vectors=parts[-1].tolist()).write(file)
            progress.advance(len(parts[-1]))
    return np.concatenate(parts)
