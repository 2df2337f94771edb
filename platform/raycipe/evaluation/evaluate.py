"""Generating with a model on Ray Data actors, keeping the predictions, and scoring them once."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from raycipe.cluster.actors import map_on_actors
from raycipe.cluster.connection import connect
from raycipe.data.dataset import Dataset, Piece
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import resolve_dataset
from raycipe.errors import UserError, at_least, at_most
from raycipe.evaluation.assessment import Assessment
from raycipe.evaluation.examples import ById, Prediction
from raycipe.evaluation.generation import Generator, GeneratorSetup, cut
from raycipe.evaluation.matching import match
from raycipe.evaluation.metric_names import protocol_of
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.prediction_files import PART_FILES, Header, prediction_parts
from raycipe.evaluation.references import dataset_references
from raycipe.evaluation.result import RESAMPLES, RESULT, SYNTHETIC_NOTE, Evaluation, Resamples
from raycipe.serving.bridging import bridge_for, reads_sentences
from raycipe.serving.model import Model, load_all
from raycipe.serving.untuned import untuned_name
from raycipe.storage.documents import now
from raycipe.storage.fence import Fenced
from raycipe.storage.location import Location, NotFound, locate
from raycipe.storage.store import OwnFiles, Store, StoreLike, fresh_name, open_store
from raycipe.utils.terminal import Progress
from raycipe_models.pictures import PICTURE_STREAM
from raycipe_models.settings import MAX_BEAM, MAX_SAMPLES
from raycipe_models.task import ROLES, Decoding

log = logging.getLogger(__name__)

DEFAULT_SAMPLES = 5
_MOST_RECORDS_PER_CALL = 256


@dataclass(frozen=True)
class Generation:
    samples: int | None = None
    """Candidates a step, for the best of k. None: 5 for a model that samples."""
    beam: int | None = None
    """None: the one that the model was validated with."""
    streams: Sequence[str] = ()
    """The dataset's streams to read in place of the model's own, in their order."""
    shuffle_ingredients: bool = False
    batch_size: int = 16
    workers: int | None = None
    """None: one for every GPU, else for every core. 0: this process, without Ray."""
    gpus_per_worker: float | None = None
    ranked: bool = False
    """Score `predict`'s candidates: its first in place of the single prediction."""
    observed: bool = False
    """Score a next-step model's captions of the steps that it is shown."""
    other_video: bool = False
    """A control: give each step another record's features."""
    bfloat16: bool = False
    no_ingredients: bool = False
    """Withhold the lists from the model. The metrics and floors still have them."""
    prompt: str | None = None
    """For an `hf:` model, in place of the default one."""
    approximate: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.streams, str):
            object.__setattr__(self, "streams", self.streams.split(","))
        if self.no_ingredients and self.shuffle_ingredients:
            raise UserError("--no-ingredients leaves nothing to shuffle: leave out --shuffle-ingredients")
        at_least("--samples", self.samples, 0)
        at_most("--samples", self.samples, MAX_SAMPLES)
        at_most("--beam", self.beam, MAX_BEAM)
        at_least("--beam", self.beam, 1)
        at_least("--batch-size", self.batch_size, 1)
        at_least("--workers", self.workers, 0)
        at_least("--gpus-per-worker", self.gpus_per_worker, 0)


def evaluate(
    model: str,
    data: str | None = None,
    *,
    split: str = "test",
    against: str | None = None,
    known_references: bool = False,
    name: str | None = None,
    generation: Generation | None = None,
    scoring: Scoring | None = None,
    store: StoreLike = None,
) -> Evaluation:
    """Score a model on a split, and compare it with the model `against`. Both REFs' predictions are kept.

    With `known_references`, rare words of the references become the model's unknown token.
    """
    store, generation, scoring = open_store(store), generation or Generation(), scoring or Scoring()
    name = name or fresh_name("evaluation")
    folder = store.folder("evaluation", name)
    _check_free(folder)
    models = load_all(list(filter(None, (model, against))), store, generation.prompt)
    task, protocol = models[0].task, protocol_of(type(models[0].task))
    _check_comparable(models, known_references)
    jobs = [_job(each, generation, scoring.seed, store) for each in models]
    dataset = dataset_for(data, store, generation, keep_pictures=any(each.task.reads_pictures for each in models))
    jobs = [_fitted(job, each, dataset) for job, each in zip(jobs, models, strict=True)]
    dataset.check_split(split)
    pieces = dataset.pieces(split, scoring.limit, scoring.seed)
    references = dataset_references(
        dataset,
        pieces,
        protocol,
        seed=scoring.seed,
        as_known=task.as_known if known_references else None,
        shuffle_ingredients=generation.shuffle_ingredients,
        only_transcribed=protocol == "dense",
    )
    assessment = Assessment(references, protocol, scoring)

    if generation.other_video:
        jobs = [dataclasses.replace(job, donors=tuple(dataset.pieces(split))) for job in jobs]
    fence = Fenced(folder).claim({"models": [job.ref for job in jobs], "dataset": dataset.name, "split": split})
    places, matched, kept = ("predictions", "against"), [], {}
    for place in places:
        interrupted = list(OwnFiles(folder / place, PART_FILES))
        _check_turn(fence)
        (folder / place).delete_contents(interrupted)
    with nullcontext() if generation.workers == 0 else connect():
        for job, place in zip(jobs, places, strict=False):
            predictions = _generate(job, pieces, generation)
            if references.untranscribed:
                predictions = ById(each for each in predictions if each.id in references.videos)
            header = Header(protocol=protocol, model=job.ref, dataset=dataset.name, split=split)
            for part, content in prediction_parts(header, predictions):
                _write_in_turn(fence, folder / place / part, content)
            kept[place] = header, predictions
            matched.append(match(job.ref, predictions, references, dense=protocol == "dense"))

    settings = {
        "reference_sentences": "vocabulary" if known_references else "raw",
        "dataset_fingerprint": dataset.manifest.fingerprint,
        "streams": list(jobs[0].streams),
        "beam": jobs[0].decoding.beam,
        "shuffle_ingredients": generation.shuffle_ingredients,
        **({"prompt": generation.prompt} if generation.prompt else {}),
        "transfer": jobs[0].bridge and jobs[0].bridge.card.method,
        **{
            key: getattr(generation, key)
            for key in ("ranked", "observed", "other_video", "bfloat16", "no_ingredients", "approximate")
        },
    }
    evaluation = Evaluation(
        **dict(assessment.of(matched[0], matched[1] if against else None, settings)),
        name=name,
        model=models[0].ref,
        model_sha256=models[0].version.checksum,
        dataset=dataset.name,
        predictions=str(folder / "predictions"),
        synthetic=dataset.manifest.synthetic or any(each.synthetic for each in models),
        created=now(),
    )
    if known_references:
        evaluation.notes.append("Rare words of the references are unknown tokens, which a model can match.")
    if evaluation.synthetic:
        evaluation.notes.append(SYNTHETIC_NOTE)
    if assessment.resampled:
        _write_in_turn(fence, folder / RESAMPLES, Resamples.of(assessment.resampled).to_bytes())
    fence.check_fence()
    if not evaluation.create(folder / RESULT):
        _check_free(folder)
    if fence.is_superseded():  # by a job that came too late to win, but may have cleared the predictions
        for place, (header, predictions) in kept.items():
            for part, content in prediction_parts(header, predictions):
                (folder / place / part).write_bytes(content)
    return evaluation


def dataset_for(data: str | None, store: Store, generation: Generation, *, keep_pictures: bool = False) -> Dataset:
    """Raw files are prepared first, and without Ray if the generation runs without it."""
    workers = 0 if generation.workers == 0 else None
    return resolve_dataset(data, store, PrepareConfig(workers=workers, keep_pictures=keep_pictures))


def _write_in_turn(fence: Fenced, file: Location, content: bytes) -> None:
    """Write unless a newer job has taken over. A conditional write comes first, so a delayed job overwrites nothing."""
    _check_turn(fence)
    with suppress(NotFound):  # a newer job has cleared the folder
        if file.create(content):
            return
    _check_turn(fence)
    file.write_bytes(content)


def _check_turn(fence: Fenced) -> None:
    fence.check_fence()
    _check_free(fence.root)


def _check_free(folder: Location) -> None:
    if (folder / RESULT).is_file():
        raise UserError(f"the evaluation {folder.name} exists already, in {folder}: choose another --name")


def _check_comparable(models: Sequence[Model], known_references: bool) -> None:
    if len(roles := dict.fromkeys(ROLES[model.task.predicts] for model in models)) > 1:
        raise UserError(f"{models[0].ref} and {models[1].ref} cannot be compared: one {', one '.join(roles)}")
    if known_references and len(models) > 1:
        raise UserError("--known-references follows one model's vocabulary: compare two models without it")


def _job(model: Model, generation: Generation, seed: int, store: Store) -> GeneratorSetup:
    task, own = model.task, model.task.config.streams
    if generation.samples and not task.can_sample:
        raise UserError(f"{model.ref} draws no candidates: leave out --samples")
    beam = generation.beam or model.beam
    if beam > 1 and not task.can_beam_search:
        raise UserError(f"{model.ref} has no beam search: leave out --beam")
    if generation.streams and not len(generation.streams) == len(set(generation.streams)) == len(own):
        raise UserError(f"{model.ref} reads {', '.join(own)}: give --stream one different name for each")
    if generation.other_video and not own:
        raise UserError(f"{model.ref} reads no features: leave out --other-video")
    if generation.ranked and not task.can_sample:
        raise UserError(f"{model.ref} draws no candidates to rank: leave out --ranked")
    if generation.observed and (not task.can_describe or generation.ranked or generation.samples):
        raise UserError("--observed scores the one caption that GEPSAN gives a step: use it without -k or --ranked")
    draws = task.can_sample and not generation.observed
    samples = DEFAULT_SAMPLES * draws if generation.samples is None else generation.samples
    return GeneratorSetup(
        ref=model.ref,
        checksum=model.version.checksum,
        store=store,
        streams=tuple(generation.streams or own),
        decoding=Decoding(
            samples,
            beam,
            seed,
            observed=generation.observed,
            bfloat16=generation.bfloat16,
            approximate=generation.approximate,
        ),
        batch_size=generation.batch_size,
        shuffle_ingredients=generation.shuffle_ingredients,
        ranked=generation.ranked,
        no_ingredients=generation.no_ingredients,
        prompt=generation.prompt,
    )


def _fitted(job: GeneratorSetup, model: Model, dataset: Dataset) -> GeneratorSetup:
    """With a bridge if a model of text is to read video. Refuses streams that the model cannot read."""
    job, video = dataclasses.replace(job, offered=dataset.manifest.streams), dataset.manifest.streams.get("video")
    if video and list(job.streams) == ["video"] and reads_sentences(model):
        return dataclasses.replace(job, bridge=bridge_for(model, video, job.store, dataset))
    model.check_dataset(dataset, list(job.streams))
    if model.task.reads_pictures:
        if PICTURE_STREAM in dataset.manifest.streams:
            return dataclasses.replace(job, pictures=True)
        log.warning("warning: %s gets no pictures, which only `prepare --keep-pictures` keeps", model.ref)
    return job


def _generate(job: GeneratorSetup, pieces: Sequence[Piece], generation: Generation) -> ById[Prediction]:
    total = sum(map(len, pieces))
    size = min(_MOST_RECORDS_PER_CALL, math.ceil(total / (generation.workers or 1)))
    items = [part for piece in pieces for part in cut(piece, size)]
    predictions = ById[Prediction]()
    model_files = locate(job.ref) if "/" in job.ref else job.store.root / "models"
    with Progress(f"generating with {job.ref}", total, "records") as progress:
        for batch in map_on_actors(
            Generator,
            (job,),
            items,
            workers=generation.workers,
            gpus_per_worker=generation.gpus_per_worker,
            reads=[pieces[0].file, *([] if untuned_name(job.ref) else [model_files])],
        ):
            for prediction in batch:
                predictions.add(prediction)
            progress.advance(len(batch))
    return predictions
