"""From a run that has stopped to a registered model."""

from dataclasses import dataclass

from raycipe.registry.model_files import CARD, WEIGHTS, ModelCard
from raycipe.registry.registry import Registry
from raycipe.registry.version import Score, Version, higher_is_better
from raycipe.runs.best import Best
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.run import DataRecord, State
from raycipe.storage.documents import digest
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
    run, best = job.run, Best.of(job.run)
    latest, status = Checkpoints(run).latest(), run.status()
    assert latest is not None
    version = register(best, job.config, job, store)
    return RunResult(
        run=run.name,
        step=latest.step,
        state=job.state_at(latest),
        model=version.ref,
        weights_sha256=latest.files[f"model/{WEIGHTS}"],
        metrics=best.version.metrics,
        best_step=best.checkpoint.step,
        floors=status.floors if status else {},
        dataset=best.version.lineage.dataset,
        synthetic=best.version.synthetic,
    )


def register(best: Best, config: RunConfig, job: Job | None, store: Store) -> Version:
    """Without a job, the validation records are not known, and the version has no score."""
    files, metrics = best.files(), best.version.metrics
    return Registry(store).register(
        config.register_as or _default_name(config, best.run.record().data),
        files,
        score=_score(job, metrics, ModelCard.from_bytes(files[CARD], best.run.root)) if job and metrics else None,
        **{field: getattr(best.version, field) for field in ("origin", "task", "synthetic", "metrics", "lineage")},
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
    return Score(
        metric=metric,
        value=metrics[metric],
        higher_is_better=higher_is_better(metric),
        basis=digest(basis),
        records=digest([basis["records"], task.predicts]),
        vocabulary=digest(vocabulary),
    )
