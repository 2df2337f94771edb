"""Scoring a predictions file. It needs neither Ray nor PyTorch."""

from collections.abc import Iterator, Sequence
from typing import get_args

from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.evaluation.assessment import Assessment
from raycipe.evaluation.examples import ById, Pairing, Prediction
from raycipe.evaluation.matching import Matched, choose_split, match, match_in_time
from raycipe.evaluation.metric_names import ProtocolName
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.prediction_files import PredictionFile, read_predictions
from raycipe.evaluation.reference_files import AnnotationFiles
from raycipe.evaluation.references import References, dataset_references
from raycipe.evaluation.result import Result
from raycipe.storage.location import Place, locate
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe_models.records import SPLITS


def score(
    predictions: Place,
    references: Place | Sequence[Place],
    *,
    protocol: ProtocolName | None = None,
    split: str | None = None,
    against: Place | None = None,
    scoring: Scoring | None = None,
    store: StoreLike = None,
    pair: Pairing = "auto",
) -> Result:
    """Score a file against annotation files or a prepared dataset, and compare it with `against`.

    Without `protocol`, it is the one that `evaluate` recorded in the file, else `paragraph`.
    Without `split`, it is the one that the predictions belong to.
    Steps are paired by their overlap in time where the predictions have times of their own, else by position.
    """
    scoring = scoring or Scoring()
    sources = [references] if isinstance(references, str) or not isinstance(references, Sequence) else references
    found = read_predictions(locate(predictions))
    protocol = protocol or found.header.protocol or "paragraph"
    if protocol not in get_args(ProtocolName):
        raise UserError(f"unknown protocol {protocol!r}; choose from: {', '.join(get_args(ProtocolName))}")
    if pair not in get_args(Pairing):
        raise UserError(f"unknown pairing {pair!r}; choose from: {', '.join(get_args(Pairing))}")
    if protocol == "dense" and pair == "position":
        raise UserError("the dense protocol pairs steps by time: leave out --pair")
    truth = _references(sources, found.predictions, protocol, split, scoring, open_store(store))
    assessment = Assessment(truth, protocol, scoring)
    theirs = read_predictions(locate(against)) if against else None

    def matching(origin: Place, file: PredictionFile) -> Matched:
        if protocol == "dense":
            return match(str(origin), file.predictions, truth, dense=True)
        return match_in_time(str(origin), file, truth, pair)

    matched, other = matching(predictions, found), matching(against, theirs) if against and theirs else None
    settings = {"predictions": str(predictions), "references": [str(source) for source in sources]}
    result = assessment.of(matched, other, settings)
    result.settings["pairing"] = "time" if matched.detection or protocol == "dense" else "position"
    if matched.detection:
        result.metrics |= matched.detection.metrics
        result.notes.append(
            "Steps were paired by overlap in time. step_precision and step_recall count pairs that share at least "
            "half of their joint time. The floors know the true steps."
        )
    if split is None and matched.extra.count:
        result.notes.append(f"Split {truth.split!r} was chosen by the predicted ids; --split chooses another.")
    return result


def _references(
    sources: Sequence[Place],
    predictions: ById[Prediction],
    protocol: ProtocolName,
    split: str | None,
    scoring: Scoring,
    store: Store,
) -> References:
    if not sources:
        raise UserError("give at least one reference file")
    files = list(dict.fromkeys(map(locate, sources)))
    if dataset := _dataset(sources, store):
        ids = {name: _ids(dataset, name) for name in SPLITS if dataset.size(name)}
        pieces = dataset.pieces(choose_split(ids, predictions, split), scoring.limit, scoring.seed)
        return dataset_references(dataset, pieces, protocol, seed=scoring.seed)
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is not a file: give annotation files, or one prepared dataset, as references")
    if scoring.limit:
        raise UserError("--limit needs a prepared dataset as references; annotation files are scored whole")
    annotations = AnnotationFiles(files, apart=split)
    references = annotations.references(choose_split(annotations.ids(), predictions, split), scoring.seed)
    if references.whole_paragraphs and protocol != "paragraph":
        raise UserError(f"the references are whole paragraphs: give annotations with steps for --protocol {protocol}")
    return references


def _dataset(sources: Sequence[Place], store: Store) -> Dataset | None:
    file, *others = dict.fromkeys(map(locate, sources))
    return None if others or file.is_file() else Dataset.find(str(sources[0]), store)


def _ids(dataset: Dataset, split: str) -> Iterator[str]:
    for piece in dataset.pieces(split):
        yield from piece.read()["id"].to_pylist()
