"""Opening a run: a new one gets its first checkpoint, and an old one is checked against what is asked now."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from raycipe.data.corpus import corpus_of
from raycipe.data.dataset import Dataset
from raycipe.errors import UserError
from raycipe.registry.model_files import task_to_files
from raycipe.runs.checkpoints import Checkpoint, Checkpoints
from raycipe.runs.run import DataRecord, Run
from raycipe.serving.model import Model, load
from raycipe.storage.configs import differences
from raycipe.storage.documents import digest
from raycipe.storage.location import locate
from raycipe.storage.store import Store, fresh_name
from raycipe.training.config import RunConfig
from raycipe.training.job import Job, job_for
from raycipe_models.corpus import Corpus, Counts, by_frequency
from raycipe_models.inherit import inherit
from raycipe_models.seeds import derive_seed
from raycipe_models.task import AnyTask

log = logging.getLogger(__name__)

_MISSING_SHOWN = 10


@dataclass(frozen=True)
class Covered:
    occurrences: float
    """The percentage of occurrences in the training split that the parent knows."""
    distinct: float
    missing: list[str]
    """The most frequent of the others."""

    def __str__(self) -> str:
        missing = f"; it lacks {', '.join(self.missing)}" if self.missing else ""
        return f"{self.occurrences:.1f}% of occurrences, {self.distinct:.1f}% of distinct ones{missing}"


def coverage(task: AnyTask, counts: Counts) -> dict[str, Covered]:
    """Of `words` and `ingredients`, where the data has any."""
    kinds = {"words": (counts.words, task.unknown_words), "ingredients": (counts.ingredients, task.unknown_ingredients)}
    return {kind: _covered(seen, unknown_among) for kind, (seen, unknown_among) in kinds.items() if seen}


def _covered(counts: Mapping[str, int], unknown_among: Callable[[Sequence[str]], list[str]]) -> Covered:
    unknown = unknown_among(by_frequency(counts))
    return Covered(
        occurrences=100 - 100 * sum(counts[word] for word in unknown) / sum(counts.values()),
        distinct=100 - 100 * len(unknown) / len(counts),
        missing=unknown[:_MISSING_SHOWN],
    )


def check_same_settings(config: RunConfig, run: Run) -> None:
    before = RunConfig.stored(run.record().config)
    old, new = (behind_links(each.fixed_settings()) for each in (before, config))
    # A key may be fixed on one side only, as `train.epochs` is where a schedule depends on it.
    for key in old["train"].keys() ^ new["train"].keys():
        old["train"][key], new["train"][key] = getattr(before.train, key), getattr(config.train, key)
    if changed := differences(old, new):
        _refuse(run, changed[:1] if before.task != config.task else changed)


def behind_links(settings: dict[str, Any]) -> dict[str, Any]:
    """With each word file named by where its links lead, so that two paths to one file count as the same."""
    files = {key: settings["data"].get(key) for key in ("verbs", "word_vectors")}
    return settings | {"data": settings["data"] | {key: str(locate(uri).target()) for key, uri in files.items() if uri}}


def _refuse(run: Run, changed: list[str]) -> None:
    raise UserError(
        f"cannot resume the run {run.name!r}, which was started differently:\n  "
        + "\n  ".join(changed)
        + f"\nTo go on with its own settings, use `raycipe runs resume {run.name}`. Otherwise choose another --name"
    )


def open_job(config: RunConfig, dataset: Dataset, store: Store, **lineage: Any) -> Job:
    """Claim the run, fencing out any older job. Afterwards it has a checkpoint for workers to start from."""
    if not dataset.size("train"):
        raise UserError(
            f"the dataset {dataset.name} has no training records. Add data, or prepare it again with "
            "--val-share 0 --test-share 0, or with --no-split-by-name if its files are named for another split"
        )
    if not dataset.size("val"):
        log.warning("The dataset has no validation records, so the last checkpoint will stand in for the best")
    run = Run.named(config.name or fresh_name(config.task), store)
    job = job_for(config, run, dataset)
    settings = config.model_dump(mode="json") | {"name": run.name}

    # The model is built before anything is written, so that a refusal leaves the name free.
    task = None if run.exists() else _new_task(job, store)
    streams = dataset.manifest.streams
    data = DataRecord(
        name=dataset.name,
        uri=str(dataset.root),
        fingerprint=dataset.manifest.fingerprint,
        synthetic=dataset.manifest.synthetic,
        encoders={name: streams[name].encoder for name in config.model.streams if name in streams},
    )
    even = config.train.even_batches and config.cluster.workers > 1
    order = {"even_batches": even, "even_order": "balanced"}
    verbs = digest(job.verbs) if job.verbs else None
    if task is None or not run.create(
        config=settings, data=data, parent=config.parent, verbs_sha256=verbs, **order, **lineage
    ):
        check_same_settings(config, run)
        before = run.record().data
        if before.fingerprint != data.fingerprint:
            old, new = (f"{record.name} (fingerprint {record.fingerprint[:12]})" for record in (before, data))
            _refuse(run, [f"the data was {old}, now {new}"])
        if run.record().verbs_sha256 not in (None, verbs):
            _refuse(run, [f"{config.data.verbs} listed other verbs then: restore it"])

    run = run.claim(settings)
    checkpoints = Checkpoints(run)
    if checkpoints.latest() is None:
        checkpoints.save(Checkpoint(), task_to_files(task or _new_task(job, store)), None)
    return dataclasses.replace(job, run=run)


def _new_task(job: Job, store: Store) -> AnyTask:
    config = job.config
    corpus = corpus_of(job.dataset, job.verbs, config.data.word_vectors)
    parent = load(config.parent, store) if config.parent else None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derive_seed(config.seed, "weights"))
        task = _child_of(parent, config, corpus) if parent else config.task_type.create(config.model, corpus)
    log.info("%s (%s): %s parameters", config.task, config.preset, f"{sum(p.numel() for p in task.parameters()):,}")
    return task


def _child_of(parent: Model, config: RunConfig, corpus: Corpus) -> AnyTask:
    if parent.task.name != config.task:
        raise UserError(f"the parent {parent.ref} is a {parent.task.name} model, and the task is {config.task}")
    task, afresh = inherit(parent.task, config.model, {name: corpus.stream(name) for name in config.model.streams})
    log.info("Starting from %s%s", parent.ref, f", with a new {' and '.join(afresh)}" if afresh else "")
    for kind, covered in coverage(parent.task, corpus.counts).items():
        log.info("Of the new %s it knows %.1f%%", kind, covered.occurrences)
    return task
