"""From a run that has stopped to a registered model."""

from contextlib import suppress
from dataclasses import dataclass

from raycipe.registry.model_files import CARD, WEIGHTS, ModelCard
from raycipe.registry.registry import Registry
from raycipe.registry.version import Lineage, Score, higher_is_better
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.run import DataRecord, State
from raycipe.storage.documents import digest, passing_over_damage
from raycipe.storage.location import NotFound
from raycipe.storage.store import Store
from raycipe.training.config import RunConfig
from raycipe.training.job import Job


@dataclass(frozen=True)
class RunResult:
    run: str
    step: int
    state: State
    model: str
    """The registered best checkpoint, such as `gepsan:3`."""
    weights_sha256: str
    """Of the last step's weights."""
    metrics: dict[str, float]
    """The best checkpoint's, on validation data."""
    best_step: int
    floors: dict[str, dict[str, float]]
    dataset: str
    synthetic: bool


def register_best(job: Job, store: Store) -> RunResult:
    config, run, checkpoints = job.config, job.run, Checkpoints(job.run)
    record, latest, status = run.record(), checkpoints.latest(), run.status()
    assert latest is not None
    ranked = latest.ranked(config.validation.metric)
    best = checkpoints.get(ranked[0].checkpoint) if ranked else latest
    metrics = ranked[0].metrics if ranked else {}
    files = checkpoints.read(best, "model")
    attempt = None
    with suppress(NotFound), passing_over_damage():
        attempt = run.attempt_record(best.attempt)
    attempt = attempt or run.attempt_record(run.attempt or latest.attempt)  # a sweep's driver has no attempt of its own
    version = Registry(store).register(
        config.register_as or _default_name(config, record.data),
        files,
        origin=f"{record.uid}/{best.step}",
        task=config.task,
        synthetic=record.data.synthetic,
        metrics=metrics,
        score=_score(job, metrics, ModelCard.from_bytes(files[CARD], run.root)) if ranked else None,
        lineage=Lineage(
            run=run.name,
            step=best.step,
            config=attempt.config,
            dataset=record.data.name,
            data_fingerprint=record.data.fingerprint,
            encoders=record.data.encoders,
            parent=record.parent,
            sweep=record.sweep,
            trial=record.trial,
            versions=attempt.versions,
        ),
    )
    return RunResult(
        run=run.name,
        step=latest.step,
        state=job.state_at(latest),
        model=version.ref,
        weights_sha256=latest.files[f"model/{WEIGHTS}"],
        metrics=metrics,
        best_step=best.step,
        floors=status.floors if status else {},
        dataset=record.data.name,
        synthetic=record.data.synthetic,
    )


def _default_name(config: RunConfig, data: DataRecord) -> str:
    if config.parent:
        return "-".join([config.task, data.name[:80], *config.model.streams])
    return config.task + "-demo" * data.synthetic


def _score(job: Job, metrics: dict[str, float], card: ModelCard) -> Score:
    validation = job.config.validation
    metric = validation.metric
    task = job.config.task_type
    settings = [card.config.get(key, False) for key in task.vocabulary_settings]
    tokens = task.scored_tokens(task.assets_type.model_validate(card.assets))
    # An option that is off is left out, so that versions from before it existed stay comparable.
    vocabulary = [tokens, *(value for value in settings if value is not False)]
    basis = {
        "records": [[piece.shard.sha256, piece.rows] for piece in job.validation_pieces()],
        # A smaller vocabulary has a lower cross-entropy, and more candidates a higher oracle score.
        "vocabulary": vocabulary if metric.endswith("_nll") else None,
        "samples": validation.decoding.samples if metric.startswith("oracle_") else None,
        "verbs": job.verbs if metric.endswith("verb") else None,
    }
    return Score(metric=metric, value=metrics[metric], higher_is_better=higher_is_better(metric), basis=digest(basis))
