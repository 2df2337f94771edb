"""Going on from what a run has stored: its config, its training and its best checkpoint."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from raycipe.errors import UserError
from raycipe.registry.version import Version
from raycipe.runs.best import Best
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.heartbeat import has_live_job
from raycipe.runs.run import Run
from raycipe.runs.tracking import log_run
from raycipe.storage.fence import Fenced
from raycipe.storage.store import StoreLike, open_store
from raycipe.training.config import RunConfig
from raycipe.training.job import job_for
from raycipe.training.outcome import RunResult, register
from raycipe.training.train import train

log = logging.getLogger(__name__)


def run_config(run: str, store: StoreLike = None) -> RunConfig:
    """The config that trains the same model again. It has no name, so that it starts a new run."""
    store = open_store(store)
    stored = Run.named(run, store)
    config = _last_config(stored).override({"name": None})
    # The sample can be made anywhere. Any other source may be a relative path, or have changed since.
    if config.data.source and (dataset := stored.dataset(store)):
        return config.on_prepared(str(dataset.root))
    return config


def resume(run: str, overrides: Mapping[str, Any] | None = None, store: StoreLike = None) -> RunResult:
    """Train on with the settings of the run's last job. A `train.max_steps` that it has reached is lifted."""
    store = open_store(store)
    stored = Run.named(run, store)
    config, latest, sweep = _last_config(stored), Checkpoints(stored).latest(), stored.record().sweep
    if sweep and has_live_job(Fenced(store.folder("sweep", sweep))):
        raise UserError(f"{run} is a trial of a sweep that is running: wait, or use `raycipe sweeps stop {sweep}`")
    if latest and latest.step >= (config.train.max_steps or 0):
        config = config.override({"train.max_steps": None})
    if "data.source" not in (overrides or {}) and (dataset := stored.dataset(store)):
        config = config.on_prepared(str(dataset.root))
    elif "data.source" in (overrides or {}):
        config = config.override({"data.limit": None, "data.encoder": None})
    return train(config.override({**(overrides or {}), "name": run}), store)


def register_run(run: str, name: str | None = None, store: StoreLike = None) -> Version:
    """Register the best checkpoint so far, under `name` or else the name that the run itself would use."""
    store = open_store(store)
    stored = Run.named(run, store)
    best, config, dataset = Best.of(stored), _last_config(stored), stored.dataset(store)
    if dataset is None:
        log.warning("warning: the dataset of %s is gone, so this version cannot compete for @best", run)
    config = config.override({"register": name} if name else {})
    version = register(best, config, job_for(config, stored, dataset) if dataset else None, store)
    if not stored.record().sweep:  # a trial's state is its sweep's to tell
        log_run(stored, model=version.ref)
    return version


def _last_config(run: Run) -> RunConfig:
    settings = run.settings()
    config = RunConfig.stored(settings)
    with suppress(UserError):  # an early run may hold a URI that is refused now
        config = config.override({"mlflow": settings.get("mlflow")})
    return config
