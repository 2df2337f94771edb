"""A sweep from start to finish."""

import logging
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Event
from typing import Any

import yaml

from raycipe.cluster.connection import connect
from raycipe.data.dataset import Dataset
from raycipe.errors import Stopped, Terminated, UserError
from raycipe.runs.heartbeat import attending
from raycipe.runs.run import Run
from raycipe.storage.configs import differences
from raycipe.storage.documents import digest, now
from raycipe.storage.store import Store, StoreLike, checked_name, open_store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import RECORD, SweepFolder, SweepRecord, Trial, best_first
from raycipe.sweeps.search import TrialQueue, live_table, run_name
from raycipe.sweeps.study import as_sqlite, importances
from raycipe.sweeps.trial import TrialSetting, run_config, settling_step
from raycipe.training.job import job_for
from raycipe.training.outcome import register_best
from raycipe.training.placement import check_needs, place, trials_that_fit
from raycipe.training.start import behind_links
from raycipe.training.train import find_training_data

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    sweep: str
    metric: str
    trials: list[Trial]
    best: str
    """The registered model."""
    best_trial: Trial
    finalists: dict[int, list[float | None]]
    """By trial, its value on each seed."""
    importances: dict[str, float]
    steps_share: float
    """The steps that the trials took, over those of running every one to its end."""
    config_uri: str
    study_uri: str
    synthetic: bool


def sweep(config: SweepConfig | None = None, store: StoreLike = None, *, retry_failed: bool = False) -> SweepResult:
    """Run a sweep, or what is left of it, and register the best trial's checkpoint."""
    store, config = open_store(store), config or SweepConfig.load()
    base, data = find_training_data(config.base, store)
    with ExitStack() as stack:
        placement, concurrency = None, 1
        if base.cluster.workers or (config.concurrency or 1) > 1:  # trials side by side need Ray in any case
            stack.enter_context(connect())
            concurrency = config.concurrency or trials_that_fit(base)
            concurrency = min(concurrency, config.trial_budget or concurrency)
            placement = place(base, concurrency)
        check_needs(base, store.root, data, placement)
        dataset = data if isinstance(data, Dataset) else data.run()
        base = base.on_prepared(str(dataset.root))
        config = config.model_copy(update={"base": base})
        config = _as_begun(config, dataset, store)
        folder = _open(config, dataset, store)
        setting = TrialSetting(config, folder, dataset, store, placement)
        stop = Event()
        is_asked = stack.enter_context(attending(folder, stop))

        def run(trials: Sequence[Trial], grows: bool) -> list[Trial]:
            from raycipe.sweeps.tune import run_trials, run_trials_here

            queue = TrialQueue(config, folder, trials, retry_failed=retry_failed, grows=grows)
            if queue.has_work():
                try:
                    with live_table(queue, store):
                        if placement:
                            run_trials(setting, queue, concurrency, stop)
                        else:
                            run_trials_here(setting, queue, stop)
                except Terminated as error:
                    raise Stopped({"sweep": folder.name, "state": "paused"}) if is_asked.is_set() else error from None
            return queue.trials

        where = f"each on {placement.workers} worker(s)" if placement else "in this process"
        log.info("Sweep %s: %d trial(s) at a time, %s", folder.name, concurrency, where)
        trials = run(folder.trials(), grows=True)
        if len(trials) < (config.trials or 0):
            log.warning(
                "Only %d of %d trials ran: the time or the space was used up, or all failed",
                len(trials),
                config.trials,
            )
        (folder.root / "study.db").write_bytes(as_sqlite(config, folder.name, trials))
        candidates = _possible_winners(setting, trials)
        top = candidates[: config.finalists.top]
        repeats = run(_repeats(config, folder, top), grows=False)
        finalists = {t.id: [t.value, *(again.value for again in repeats if again.id == t.id)] for t in top}
        return _conclude(setting, trials, _winner(config, candidates, finalists), finalists)


def _identity(config: SweepConfig, dataset: Dataset) -> tuple[str, dict[str, Any]]:
    """Its name and fixed settings. Without a name, the same command finds the same sweep."""
    settings = config.fixed_settings()
    settings["base"] = behind_links(settings["base"])
    return config.name or f"{config.base.task}-sweep-{digest([settings, dataset.manifest.fingerprint])[:8]}", settings


def _as_begun(config: SweepConfig, dataset: Dataset, store: Store) -> SweepConfig:
    """A sweep that began under an earlier default preset keeps it."""
    for base in config.base.with_earlier_defaults():
        name, settings = _identity(earlier := config.model_copy(update={"base": base}), dataset)
        if (folder := SweepFolder.named(name, store)).exists() and not differences(folder.record().settings, settings):
            return earlier
    return config


def _open(config: SweepConfig, dataset: Dataset, store: Store) -> SweepFolder:
    if not dataset.size("val"):
        raise UserError(f"the dataset {dataset.name} has no validation records, so trials cannot be compared")
    (name, settings), fingerprint = _identity(config, dataset), dataset.manifest.fingerprint
    checked_name(run_name(name, 999_999, 999), "sweep's runs")
    folder = SweepFolder.named(name, store)
    record = SweepRecord(created=now(), settings=settings, dataset=dataset.name, data_fingerprint=fingerprint)
    if not record.create(folder.root / RECORD):
        before = folder.record()
        changed = differences(before.settings, settings)
        if before.data_fingerprint != fingerprint:
            changed.append(f"the data was {before.dataset}, now {dataset.name}")
        if changed:
            lines = "\n  ".join(changed)
            raise UserError(
                f"cannot resume the sweep {name!r}, which was started differently:\n  {lines}\nChoose another --name"
            )
    if outside := [
        key for key, dimension in config.space.items() if not dimension.when and key not in config.first_values()
    ]:
        log.warning(
            "The first trial draws %s, because the space excludes the paper's or the base run's value",
            ", ".join(outside),
        )
    job = job_for(config.base, Run(folder.root), dataset)
    if settling_step(job) > job.last_step:
        log.warning(
            "Trials end at step %d, before annealing does at step %d, so by default none is stopped early. "
            "To shorten trials, set train.epochs or data.subset",
            job.last_step,
            settling_step(job),
        )
    return folder.claim(config.model_dump(mode="json"))


def _possible_winners(setting: TrialSetting, trials: Sequence[Trial]) -> list[Trial]:
    """The trials that finished and whose runs still exist, best first. There is at least one."""
    complete = [trial for trial in best_first(trials, setting.config.maximizes) if trial.status == "complete"]
    if not complete:
        reasons = "\n  ".join(f"trial {t.id} {t.status}: {t.message}" for t in trials if t.message)
        raise UserError(f"no trial of {setting.folder.name} finished; after a fix, use --retry-failed.\n  {reasons}")
    kept = [trial for trial in complete if Run.named(trial.run, setting.store).exists()]
    if not kept:
        raise UserError("the runs of all finished trials were deleted. Add more --trials, or choose another --name")
    if kept[0] is not complete[0]:
        log.warning("warning: the run of the best trial, %s, was deleted, so it cannot win", complete[0].run)
    return kept


def _repeats(config: SweepConfig, folder: SweepFolder, top: Sequence[Trial]) -> list[Trial]:
    known = {(trial.id, trial.repeat): trial for trial in folder.trials(repeats=True)}
    return [
        known.get((trial.id, repeat))
        or Trial(id=trial.id, repeat=repeat, params=trial.params, run=run_name(folder.name, trial.id, repeat))
        for trial in top
        for repeat in range(1, config.finalists.seeds)
    ]


def _winner(config: SweepConfig, candidates: Sequence[Trial], finalists: dict[int, list[float | None]]) -> Trial:
    """The best mean over seeds, of the finalists that finished on all; without any, the best trial."""
    means = {
        id_: statistics.fmean(value or 0 for value in values) for id_, values in finalists.items() if None not in values
    }
    if finalists and not means:
        log.warning("No finalist finished on every seed, so the best single trial is taken")
    best = (max if config.maximizes else min)(means, key=means.__getitem__, default=candidates[0].id)
    return next(trial for trial in candidates if trial.id == best)


def _conclude(
    setting: TrialSetting,
    trials: list[Trial],
    best: Trial,
    finalists: dict[int, list[float | None]],
) -> SweepResult:
    config, folder, dataset, store = setting.config, setting.folder, setting.dataset, setting.store
    jobs = {t.id: job_for(run_config(config, t), Run.named(t.run, store), dataset) for t in trials if t.steps}
    ready = jobs[best.id].config.model_dump(mode="json", exclude={"name"})
    (folder.root / "best.yaml").write_bytes(yaml.safe_dump(ready, sort_keys=False).encode())
    return SweepResult(
        sweep=folder.name,
        metric=config.metric,
        trials=trials,
        best=register_best(jobs[best.id], store).model,
        best_trial=best,
        finalists=finalists,
        importances=importances(config, trials),
        steps_share=sum(trial.steps for trial in trials) / sum(job.last_step for job in jobs.values()),
        config_uri=str(folder.root / "best.yaml"),
        study_uri=str(folder.root / "study.db"),
        synthetic=dataset.manifest.synthetic,
    )
