"""Sentence-to-clip retrieval: among all clips, where does a sentence rank its own?"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raycipe.analysis.subject import Subject
from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.evaluation.matching import match
from raycipe.evaluation.prediction_files import read_predictions
from raycipe.evaluation.references import dataset_references
from raycipe.formats.arrays import BadArray, as_rows, read_npy
from raycipe.serving.bridge import same_space
from raycipe.storage.location import Location, Place, locate
from raycipe.utils.terminal import Progress
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.loading import load_encoder, reload_encoder
from raycipe_models.records import step_means, unit_rows

log = logging.getLogger(__name__)

TRUE_SENTENCES = "true sentences"
RECALL_AT = (1, 5, 10)
_QUERIES_AT_ONCE = 256

Captions = Mapping[str, Sequence[str]]
"""A sentence for each step, by video."""


@dataclass(frozen=True)
class Retrieval:
    clips: int
    steps_without_clip: int
    """They lack the stream, and so take no part."""
    stream: str | None
    similarity: str
    systems: dict[str, dict[str, float]]
    """`median_rank` (from 1), and `recall1`, `recall5` and `recall10` as percentages."""
    chance: dict[str, float]


def ranks(sentences: np.ndarray, clips: np.ndarray, cosine: bool = False) -> np.ndarray:
    """Of clip i for sentence i, from 1. A tie counts against it, so that equal vectors cannot score."""
    if cosine:
        clips = unit_rows(clips)
    # Equal clips share one product, which rounding could otherwise tell apart.
    distinct, own, copies = np.unique(clips, axis=0, return_inverse=True, return_counts=True)
    found = []
    for first in range(0, len(sentences), _QUERIES_AT_ONCE):
        scores = sentences[first : first + _QUERIES_AT_ONCE] @ distinct.T
        to_beat = scores[np.arange(len(scores)), own[first : first + len(scores)]]
        found.append((scores >= to_beat[:, None]) @ copies)
    return np.concatenate(found)


def _summary(found: np.ndarray) -> dict[str, float]:
    return {"median_rank": float(np.median(found))} | {
        f"recall{k}": 100 * float((found <= k).mean()) for k in RECALL_AT
    }


def _result(
    systems: Mapping[str, np.ndarray], clips: np.ndarray, cosine: bool, stream: str | None = None, absent: int = 0
) -> Retrieval:
    return Retrieval(
        clips=len(clips),
        steps_without_clip=absent,
        stream=stream,
        similarity="cosine" if cosine else "dot product",
        systems={name: _summary(ranks(vectors, clips, cosine)) for name, vectors in systems.items()},
        chance=_summary(np.arange(1, len(clips) + 1)),
    )


def retrieval_of_vectors(sentences: Location, clips: Location, cosine: bool = False) -> Retrieval:
    """From two `.npy` files, whose rows pair up."""
    queries, targets = _read_vectors(sentences), _read_vectors(clips)
    if queries.shape != targets.shape:
        raise UserError(
            f"{sentences} is {list(queries.shape)} and {clips} is {list(targets.shape)}: "
            "each needs one row a clip, in the same order and from one aligned encoder"
        )
    return _result({sentences.name: queries}, targets, cosine)


def _read_vectors(file: Location) -> np.ndarray:
    try:
        return as_rows(read_npy(file))
    except BadArray as fault:
        raise UserError(f"{file} {fault}") from None


def _clip_stream(dataset: Dataset, asked: str | None) -> str:
    offered = [name for name in dataset.manifest.streams if name != "text"]
    stream = asked or ("video" if "video" in offered else next(iter(offered), "video"))
    if stream not in offered:
        raise UserError(
            f"the dataset {dataset.name} has no stream {stream!r} of clips; it has: {', '.join(offered) or 'none'}"
        )
    return stream


def retrieval(
    subject: Subject,
    *,
    predictions: Place | None = None,
    stream: str | None = None,
    encoder: str | None = None,
    cosine: bool = False,
) -> Retrieval:
    """With the true sentences, the model's and those of a `predictions` file. A clip is the mean of its rows."""
    dataset = subject.dataset
    stream = _clip_stream(dataset, stream)
    info, text = dataset.manifest.streams[stream], dataset.manifest.streams.get("text")
    uses_stored_text = text is not None and same_space(text, info) and not encoder
    needs_tower = subject.task or predictions or not uses_stored_text
    tower = _text_tower(dataset, stream, encoder) if needs_tower else None
    captions = {locate(predictions).name: _read_captions(locate(predictions), subject)} if predictions else {}
    if subject.task:
        captions[str(subject.model)] = {written.id: written.sentences for _, written in subject.outputs()}

    steps: list[tuple[str, int, str]] = []
    clips, stored, absent = [], [], 0
    for records in subject.batches([stream, "text"] if uses_stored_text else [stream]):
        rows = records.select(["id", "sentence"]).to_pylist()
        own = [(row["id"], number, sentence) for row in rows for number, sentence in enumerate(row["sentence"])]
        means, present = step_means(records, stream)
        absent += int((~present).sum())
        present &= np.array([bool(sentence.strip()) for _, _, sentence in own], bool)
        if uses_stored_text:
            vectors, has_vector = step_means(records, "text")
            present &= has_vector
            stored.append(vectors[present])
        steps += [step for step, is_kept in zip(own, present, strict=True) if is_kept]
        clips.append(means[present])
    if len(steps) < 2:
        raise UserError(f"fewer than two of these steps have both a sentence and the stream {stream!r}")

    queries = {} if uses_stored_text else {TRUE_SENTENCES: [sentence for _, _, sentence in steps]}
    for name, written in captions.items():
        queries[name] = [next(iter(written.get(id, ())[number:]), "") for id, number, _ in steps]
    systems = {TRUE_SENTENCES: np.concatenate(stored)} if uses_stored_text else {}
    if tower:
        systems |= {name: _encoded(tower.encode, name, sentences) for name, sentences in queries.items()}
    return _result(systems, np.concatenate(clips), cosine, stream, absent)


def _text_tower(dataset: Dataset, stream: str, name: str | None) -> SentenceEncoder:
    info = dataset.manifest.streams[stream]
    if info.encoder and name not in (None, info.encoder.name):
        raise UserError(f"{stream!r} was encoded by {info.encoder.name}, whose space is its own: leave out --encoder")
    if info.encoder:
        return reload_encoder(info.encoder)
    if name is None:
        raise UserError(
            f"no text encoder is known for the {stream!r} features of {dataset.name}. Give `raycipe analyze "
            "retrieval` the one that is aligned with them as --encoder, or your own --vectors"
        )
    encoder = load_encoder(name)
    if encoder.width != info.width:
        raise UserError(f"{name} gives vectors {encoder.width} wide, but {stream!r} is {info.width} wide")
    return encoder


def _encoded(encode: Callable[[Sequence[str]], np.ndarray], name: str, sentences: Sequence[str]) -> np.ndarray:
    blocks = []
    with Progress(f"encoding {name}", len(sentences), "sentences") as progress:
        for first in range(0, len(sentences), _QUERIES_AT_ONCE):
            blocks.append(encode(sentences[first : first + _QUERIES_AT_ONCE]))
            progress.advance(len(blocks[-1]))
    return np.concatenate(blocks)


def _read_captions(file: Location, subject: Subject) -> Captions:
    """As in scoring, a sentence that the file lacks counts as empty."""
    references = dataset_references(subject.dataset, subject.pieces, "paragraph")
    matched = match(str(file), read_predictions(file).predictions, references)
    for ids, fault in (matched.missing, "are missing"), (matched.other_length, "have more or fewer steps"):
        if ids.count:
            log.warning("warning: %d video(s) %s in %s; an absent sentence is empty: %s", ids.count, fault, file, ids)
    return {prediction.id: prediction.sentences for prediction in matched.predictions}
