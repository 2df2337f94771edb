"""Training sentences in two spaces at once. Encoding them is slow, so a bank is made once and kept in the store."""

import hashlib
import logging
import re
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load, save

from raycipe.data.dataset import Dataset
from raycipe.errors import Damaged, UserError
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


def can_fill(dataset: Dataset, stream: StreamInfo) -> bool:
    """Whether this dataset's sentences can be had in that stream's space."""
    return stream.encoder is not None or same_space(dataset.manifest.streams["text"], stream)


def bank_vectors(
    dataset: Dataset, video: StreamInfo, text: StreamInfo, size: int, store: Store
) -> tuple[np.ndarray, np.ndarray]:
    """The same sentences in the video's space and in the model's."""
    spaces = [stream.model_dump(mode="json", include={"width", "encoder", "space"}) for stream in (video, text)]
    folder = store.folder("bank", digest([dataset.manifest.fingerprint, spaces, size])[:24])
    if was_built := (folder / MARKER).is_file():
        try:
            return _read(folder)
        except (Damaged, NotFound):
            log.warning("warning: the bank in %s is damaged, and is built again", folder)
    sentences, own = _sample(dataset, size)
    log.info("Building a bank of %d sentences of %s, once", len(sentences), dataset.name)
    keys, values = (_in_space(stream, dataset, sentences, own, folder) for stream in (video, text))
    data = save({"keys": keys, "values": values})
    # Named by content, so that two jobs building the same bank cannot mix their files.
    files = write_files(folder, {f"{hashlib.sha256(data).hexdigest()[:8]}-{_VECTORS}": data})
    record = BankRecord(dataset=dataset.name, sentences=sentences, files=files)
    (record.write if was_built else record.create)(folder / MARKER)
    for name in folder.children():
        if re.fullmatch(_PARTS, name):
            (folder / name).delete()
    return _read(folder)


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


def _in_space(
    stream: StreamInfo, dataset: Dataset, sentences: Sequence[str], own: np.ndarray, folder: Location
) -> np.ndarray:
    if same_space(dataset.manifest.streams["text"], stream):
        return own
    if stream.encoder is None:
        raise UserError(
            f"a bank needs sentences in the space of the features ({describe(stream)}), and the text of "
            f"{dataset.name} is not. Give --bank-data a dataset prepared with --text-features and that --feature-space"
        )
    encoder, parts = reload_encoder(stream.encoder), []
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
