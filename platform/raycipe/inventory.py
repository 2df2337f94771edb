"""The runs, sweeps and datasets in a store: describing, stopping and deleting them."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from raycipe.data.dataset import Dataset
from raycipe.data.manifest import MANIFEST, WORK_FILES, is_work_folder
from raycipe.errors import Damaged, UserError
from raycipe.runs import heartbeat
from raycipe.runs.checkpoints import Checkpoints, ranked
from raycipe.runs.run import LIVE_STATES, Run
from raycipe.storage.configs import flatten
from raycipe.storage.documents import is_sound, read_undamaged
from raycipe.storage.location import Location
from raycipe.storage.store import OwnFiles, Store
from raycipe.sweeps.records import RECORD, SweepFolder, best_first, run_state, trial_of
from raycipe_models.records import SPLITS

Row = dict[str, Any]

_ATTEMPT_FILES = r"attempts/\d+\.json"
_RUN_FILES = rf"{heartbeat.FILES}|status\.json|metrics\.jsonl|tensorboard/events\.out\.tfevents\.[^/]+|ray/(?s:.*)"
_SWEEP_FILES = rf"{heartbeat.FILES}|(trials|repeats)/[\d-]+\.json|best\.yaml|study\.db"


def describe_run(run: Run, store: Store) -> Row:
    record, status, trial = run.record(), run.status(), trial_of(run, store)
    metric = record.config["validation"]["metric"]
    best = ranked(status.validations, metric) if status else []
    return {
        "run": run.name,
        "task": record.config["task"],
        "state": run_state(run, store),
        "step": status.step if status else 0,
        "metric": metric,
        "best": best[0].metrics[metric] if best else None,
        "dataset": record.data.name,
        "synthetic": record.data.synthetic,
        "updated": status.updated if status else record.created,
        "group": record.group,
        "sweep": record.sweep,
        "trial": record.trial,
        "params": trial.params if trial else None,
    }


def list_runs(store: Store) -> list[Row]:
    """Oldest first."""
    return sorted(read_undamaged(lambda run: describe_run(run, store), Run.all(store)), key=lambda row: row["updated"])


def run_differences(runs: Sequence[Run]) -> dict[str, dict[str, list[Any]]]:
    """By kind and key, each run's value. Validation scores are given even where they are equal."""

    def facts(run: Run) -> dict[str, Row]:
        record, status, attempt = run.record(), run.status(), run.last_attempt()
        best = ranked(status.validations, record.config["validation"]["metric"]) if status else []
        return {
            "settings": {key: value for key, value in flatten(run.settings()).items() if key != "name"},
            "data": {"dataset": record.data.name, "fingerprint": record.data.fingerprint},
            "code": attempt.versions if attempt else {},
            "validation": {"step": best[0].step, **best[0].metrics} if best else {},
        }

    own, found = list(map(facts, runs)), {}
    for kind in own[0]:
        values = {key: [each[kind].get(key) for each in own] for each in own for key in each[kind]}
        found[kind] = {key: v for key, v in values.items() if kind == "validation" or v.count(v[0]) < len(v)}
    return found


def stop_runs(runs: Sequence[Run], store: Store, wait_seconds: float) -> list[Row]:
    """Ask their jobs to save and end, and wait so long for that. A run whose job has died is closed in MLflow."""
    live = [run for run in runs if run_state(run, store) in LIVE_STATES]
    for run in runs:
        if run in live:
            heartbeat.request_stop(run)
        elif run_state(run, store) == "died":
            _log_death(run)
    _wait_while(lambda: any(run_state(run, store) in LIVE_STATES for run in live), wait_seconds)
    return [describe_run(run, store) | {"was_running": run in live} for run in runs]


def _log_death(run: Run) -> None:
    """Mark the run as dead in MLflow, which would otherwise show it as running for ever."""
    from raycipe.runs.tracking import log_run

    log_run(run, state="died")


def _wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        time.sleep(0.5)


def delete_runs(runs: Sequence[Run], store: Store, force: bool = False) -> None:
    """Versions are copies, and stay. `force` also deletes a run that seems to be going on, or cannot be read."""
    for run in runs:
        _check_no_link(run.root, "checkpoints")
        if not run.exists():
            run.record()  # says that there is none
        if not (is_sound(run.record) or run.last_attempt()):
            raise _not_ours(run.root)
        if not force:
            _check_run_is_idle(run, store)
    for run in runs:
        if is_sound(run.record) and run.last_attempt() and run.state() == "died":
            _log_death(run)
        checkpoints = Checkpoints(run)
        for name in checkpoints.names():
            checkpoints.delete(name)
        _delete(run.root, _RUN_FILES, "run.json")


def _not_ours(root: Location) -> UserError:
    return UserError(f"nothing in {root} shows that Raycipe wrote it. If it can go, delete it yourself")


def _check_run_is_idle(run: Run, store: Store) -> None:
    try:
        sweep, state = run.record().sweep, run.state()
    except Damaged as error:
        raise UserError(f"{error}. To delete it all the same, add --force") from None
    if sweep and SweepFolder.named(sweep, store).is_running():
        raise UserError(f"{run.name} is a trial of a sweep that is running: first `raycipe sweeps stop {sweep}`")
    if state in LIVE_STATES:
        raise UserError(f"{run.name} is {state}: first `raycipe runs stop {run.name}`")


def _check_no_link(root: Location, *inside: str) -> None:
    for place in root, *(root / name for name in inside):
        if place.is_link():
            raise UserError(f"{place} is a link to {place.target()}, which may be in use elsewhere: remove the link")


def _delete(root: Location, pattern: str, record: str) -> None:
    """The attempts go first, so that no job seems to be at work, and the record last, so that this can be repeated."""
    for files in _ATTEMPT_FILES, pattern, re.escape(record):
        OwnFiles(root, files).delete()


def describe_sweep(folder: SweepFolder) -> Row:
    record, trials = folder.record(), folder.trials()
    best = best_first([trial for trial in trials if trial.status == "complete"], record.maximizes)
    return {
        "sweep": folder.name,
        "task": record.settings["base"]["task"],
        "state": folder.state(),
        "trials": len(trials),
        "complete": len(best),
        "metric": record.settings["metric"],
        "best": best[0].value if best else None,
        "best_run": best[0].run if best else None,
        "dataset": record.dataset,
        "created": record.created,
    }


def list_sweeps(store: Store) -> list[Row]:
    folders = (folder for name in store.names("sweep") if (folder := SweepFolder.named(name, store)).exists())
    return sorted(read_undamaged(describe_sweep, folders), key=lambda row: row["created"])


def list_trials(folder: SweepFolder, store: Store) -> list[Row]:
    """With the finalists' runs on further seeds."""
    shown = {"id", "repeat", "run", "status", "steps", "params", "message"}
    return [trial.model_dump(include=shown) | {"value": trial.value} for trial in folder.trials_now(store)]


def stop_sweep(folder: SweepFolder, store: Store, wait_seconds: float) -> Row:
    if was_running := folder.is_running():
        heartbeat.request_stop(folder)
        _wait_while(folder.is_running, wait_seconds)
    _log_dead_trials(folder, store)
    return describe_sweep(folder) | {"was_running": was_running}


def _log_dead_trials(folder: SweepFolder, store: Store) -> None:
    """Mark a dead sweep's unfinished trials as dead in MLflow, including those that were paused at a rung."""
    with suppress(Damaged):
        for trial in folder.trials_now(store) if folder.state() == "died" else ():
            if trial.status in ("paused", "died") and (run := Run.named(trial.run, store)).exists():
                _log_death(run)


def delete_sweep(folder: SweepFolder, store: Store) -> list[str]:
    """With the runs of its trials, whose names it returns."""
    _check_no_link(folder.root)
    if not (is_sound(folder.record) or folder.last_attempt()):
        raise _not_ours(folder.root)
    if folder.is_running():
        raise UserError(f"{folder.name} is running: first `raycipe sweeps stop {folder.name}`")
    _log_dead_trials(folder, store)
    runs = folder.runs(store)
    delete_runs(runs, store)
    _delete(folder.root, _SWEEP_FILES, RECORD)
    return [run.name for run in runs]


def dataset_named(name: str, store: Store) -> Dataset:
    if not ((root := store.folder("dataset", name)) / MANIFEST).is_file():
        raise UserError(f"there is no dataset {name!r} in {store}; see `raycipe datasets list`")
    return Dataset.open(root)


def describe_dataset(dataset: Dataset) -> Row:
    manifest = dataset.manifest
    return {
        "dataset": dataset.root.name,
        "procedures": sum(shard.procedures for shard in manifest.shards),
        "steps": sum(shard.steps for shard in manifest.shards),
        "splits": {split: dataset.size(split) for split in SPLITS},
        "streams": {name: stream.width for name, stream in manifest.streams.items()},
        "synthetic": manifest.synthetic,
        "fingerprint": manifest.fingerprint,
        "created": manifest.created,
    }


def list_datasets(store: Store) -> list[Row]:
    roots = (root for name in store.names("dataset") if ((root := store.folder("dataset", name)) / MANIFEST).is_file())
    return sorted(
        read_undamaged(lambda root: describe_dataset(Dataset.open(root)), roots), key=lambda row: row["created"]
    )


def runs_on(names: Sequence[str], store: Store) -> list[Row]:
    """A dataset has two names if its folder was copied or renamed."""
    return [row for row in list_runs(store) if row["dataset"] in names]


def delete_dataset(name: str, store: Store, force: bool = False) -> None:
    """Refused while a job trains on it, and without `force` while any run names it or it is not whole."""
    root, names = store.folder("dataset", name), [name]
    works = list(filter(is_work_folder, root.children()))
    _check_no_link(root)
    if is_sound(Dataset.open, root) or not (works or (root / MANIFEST).is_file()):
        names.append(dataset_named(name, store).name)
    elif not works:
        raise _not_ours(root)
    elif not force:
        raise UserError(f"{name} is damaged, unfinished or half deleted. If no job is preparing it, add --force")
    runs = runs_on(names, store)
    if live := [row["run"] for row in runs if row["state"] in LIVE_STATES]:
        raise UserError(f"{live[0]} is training on {root.name}: first `raycipe runs stop {live[0]}`")
    if runs and not force:
        shown = ", ".join(row["run"] for row in runs[:5]) + ", ..." * (len(runs) > 5)
        raise UserError(
            f"{len(runs)} run(s) were trained on {root.name} ({shown}). Without it they cannot resume, and a model of "
            "text needs it to start reading pictures. To delete it all the same, add --force"
        )
    (root / MANIFEST).delete()  # first, so that no half of a dataset is taken for a whole
    for work in works:
        OwnFiles(root / work, WORK_FILES).delete()
    root.delete_contents([])
