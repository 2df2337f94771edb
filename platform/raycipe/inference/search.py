"""Searching the results of `infer`: steps ranked by what they show and by what is said in them."""

import logging
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike

import numpy as np

from raycipe.errors import UserError
from raycipe.formats.results import StepResult, VideoResult
from raycipe.inference.output import OutputFolder
from raycipe.storage.scratch_table import ScratchTable
from raycipe.utils.threads import map_in_threads
from raycipe_models.corpus import EncoderInfo
from raycipe_models.text.speech import spoken_words, stem, stems

log = logging.getLogger(__name__)

_LONGEST_QUERY = 64
_SEEN_WEIGHT = 10
"""A picture that fits a sentence has a cosine with it about 0.1 above one that does not."""
_UNKNOWN_CONFIDENCE = 0.25


@dataclass(frozen=True)
class Hit:
    name: str
    start: float
    end: float
    caption: str
    score: float
    path: str
    transcript: str | None


def search(out: str | PathLike[str], query: str, k: int = 10) -> list[Hit]:
    """The `k` steps that fit `query` best, the best first. It reads no video.

    A score is the sum of two parts: how much more the step's pictures are like the query than the average step's,
    and the share of the query's words that the step has, rare words counting more.
    """
    if k < 1:
        raise UserError(f"-k must be at least 1, not {k}")
    words = list(dict.fromkeys(map(stem, spoken_words(query, drop_filler=True)))) or list(dict.fromkeys(stems(query)))
    if not 0 < len(words) <= _LONGEST_QUERY:
        raise UserError(f'give a query of 1 to {_LONGEST_QUERY} words, such as "chop the cucumber"')
    if (folder := OutputFolder.find(out)) is None:
        raise UserError(f"{out} holds no results. Give the --out of `raycipe infer`")
    picture = _as_picture(query, folder)

    steps: ScratchTable[tuple[str, str, StepResult]] = ScratchTable()
    likeness, matches, unseen = array("f"), array("f"), 0
    for result, vectors in _with_vectors(folder, wanted=picture is not None):
        unseen += bool(result.steps) and vectors is None
        for index, step in enumerate(result.steps):
            steps[str(len(likeness))] = result.name, result.path, step
            likeness.append(np.nan if vectors is None or picture is None else vectors[index] @ picture)
            matches.extend(_matches(words, step))
    if unseen and folder.job().settings.get("encoder"):
        log.warning(
            "warning: %d video(s) have no vectors that compare with words, and are searched by their words alone. "
            "If an earlier release described them, run `raycipe infer` with a new --out: it uses the cached features",
            unseen,
        )

    seen, matched = np.array(likeness), np.reshape(matches, (-1, len(words)))
    has_picture = ~np.isnan(seen)
    rarity = np.log((len(matched) + 1) / ((matched > 0).sum(0) + 0.5))
    scores = matched @ rarity / rarity.sum()
    if has_picture.any():
        scores[has_picture] += _SEEN_WEIGHT * (seen[has_picture] - seen[has_picture].mean())
    ranked = [index for index in np.argsort(-scores, kind="stable") if has_picture[index] or scores[index] > 0]
    hits = []
    for index in ranked[:k]:
        found = steps.get(str(index))
        assert found is not None
        name, path, step = found
        hits.append(
            Hit(name, step.start, step.end, step.caption, round(float(scores[index]), 4), path, step.transcript)
        )
    return hits


def _as_picture(query: str, folder: OutputFolder) -> np.ndarray | None:
    """The query in the space of the folder's vectors, if it has any."""
    if next((folder.root / "vectors").files(), None) is None:
        return None
    from raycipe_models.encoders.loading import reload_frame_encoder

    name, _, revision = folder.job().settings["encoder"].rpartition("@")
    return reload_frame_encoder(EncoderInfo(name=name, revision=revision)).encode([query])[0]


def _with_vectors(folder: OutputFolder, *, wanted: bool) -> Iterator[tuple[VideoResult, np.ndarray | None]]:
    def read(result: VideoResult) -> tuple[VideoResult, np.ndarray | None]:
        vectors = folder.vectors(result.path) if wanted else None
        # A user may have added or removed a step.
        return result, vectors if vectors is not None and len(vectors) == len(result.steps) else None

    return map_in_threads(read, folder.results())


def _matches(words: list[str], step: StepResult) -> list[float]:
    """A word that only the caption has counts as far as the caption is trusted."""
    said, written = set(stems(step.transcript or "")), set(stems(step.caption))
    trust = step.caption_confidence or _UNKNOWN_CONFIDENCE
    return [1 if word in said else trust * (word in written) for word in words]
