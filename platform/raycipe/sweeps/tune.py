"""Ray Tune runs the trials, and its ASHA scheduler stops them. Tune's own saved state is never used."""

import logging
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from raycipe.cluster.connection import environment
from raycipe.cluster.ray_internals import user_error_in
from raycipe.cluster.reservation import Reservation
from raycipe.cluster.resources import Capacity
from raycipe.cluster.stopping import StopFlag, flag_when, stop_on_flag, stop_on_sigterm
from raycipe.errors import Terminated, UserError
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.run import Run
from raycipe.runs.tracking import log_run
from raycipe.storage.aws import AwsSettings
from raycipe.storage.retry import without_retries
from raycipe.storage.store import Store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import FULL, Trial
from raycipe.sweeps.search import TrialQueue
from raycipe.sweeps.trial import Report, TrialRunner, TrialSetting, rungs
from raycipe.training.placement import check_needs
from raycipe.utils.threads import repeatedly

log = logging.getLogger(__name__)

_WATCH_SECONDS = 2
_FOLLOW_SECONDS = 0.25
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any], shared: tuple[TrialSetting, AwsSettings, StopFlag] | None = None) -> None:
        assert shared is not None
        self.setting, aws, self.flag = shared
        aws.apply()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Read from the store, because Tune repeats the first config when it restarts an actor.
        self.runner = TrialRunner(self.setting, self.setting.folder.trial(new_config["id"], new_config["repeat"]))
        return True

    def step(self) -> dict[str, Any]:
        try:
            with stop_on_flag(self.flag, Event()) as stop:
                report = self.runner.advance(stop)
        except Terminated:
            if not self.flag.is_set():  # only this process or its node is to go, and Tune will start another
                raise
            return {"progress": 0, "value": math.nan, "done": True, "report": None}
        value = math.nan if report.value is None else report.value
        done = report.status != "running"
        return {"progress": report.progress, "value": value, "done": done, "report": pickle.dumps(report)}


class _Searcher(Searcher):
    """Ray's `OptunaSearch` can neither hand an unfinished trial out again nor mark one as pruned."""

    def __init__(self, queue: TrialQueue, store: Store, flag: StopFlag) -> None:
        super().__init__(metric="value", mode="max" if queue.config.maximizes else "min")
        self.queue, self.store, self.flag = queue, store, flag
        self.live: dict[str, Trial] = {}
        self.first_steps: dict[str, int] = {}

    def suggest(self, trial_id: str) -> Any:
        trial = None if self.flag.is_set() else self.queue.take()
        if trial is None:
            return Searcher.FINISHED
        self.live[trial_id], self.first_steps[trial_id] = trial, self._saved_step(trial)
        return {"id": trial.id, "repeat": trial.repeat}

    def _saved_step(self, trial: Trial) -> int:
        latest = Checkpoints(Run.named(trial.run, self.store)).latest()
        return latest.step if latest else 0

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.queue.record(self.live[trial_id], pickle.loads(result["report"]), is_last=False)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        trial, first_step = self.live.pop(trial_id), self.first_steps.pop(trial_id)
        if error or not result:
            if self._saved_step(trial) > first_step:  # Tune's own count of failures takes no note of progress
                self.queue.unfinished.append(trial)
            else:
                lost = Report("failed", message="its process kept dying, as happens when memory runs out")
                self.queue.record(trial, lost, is_last=True)
        elif result["report"]:
            self.queue.record(trial, pickle.loads(result["report"]), is_last=True)
        else:  # it has saved on request
            self.queue.unfinished.append(trial)
        _log_end(trial, self.queue.config, self.store)

    def save(self, checkpoint_path: str) -> None:
        """Every trial is in the store already."""
        Path(checkpoint_path).touch()


class _Asha(ASHAScheduler):
    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        """Ray would file the final score under a rung that the trial skipped, where it would beat fair rivals."""
        self.on_trial_remove(tune_controller, trial)


def scheduler_for(queue: TrialQueue) -> ASHAScheduler | None:
    """ASHA, with its rungs filled again from the records."""
    config = queue.config
    if not (queue.grows and rungs(config)):
        return None
    scheduler = _Asha(
        time_attr="progress",
        metric="value",
        mode="max" if config.maximizes else "min",
        max_t=FULL,
        grace_period=rungs(config)[0],
        reduction_factor=config.asha.reduction_factor,
    )
    for trial in queue.trials:
        earlier: Any = SimpleNamespace(trial_id=trial.run, status="TERMINATED")
        scheduler.on_trial_add(None, earlier)  # type: ignore[arg-type]
        for progress, value in sorted(trial.reports.items()):
            scheduler.on_trial_result(None, earlier, {"progress": progress, "value": value})  # type: ignore[arg-type]
    return scheduler


class _StopAll(tune.Stopper):
    def __init__(self, when: Callable[[], bool]) -> None:
        self.when = when

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.when()

    def __reduce__(self) -> tuple[Any, ...]:
        return _StopAll, (bool,)  # Tune pickles its own state, which is never read


def run_trials_here(setting: TrialSetting, queue: TrialQueue, stop: Event) -> None:
    """One after another in this process. ASHA decides as it would under Tune, and no Ray is started."""
    scheduler: Any = scheduler_for(queue)
    with stop_on_sigterm(stop):
        while not stop.is_set() and (trial := queue.take()):
            runner, handle = TrialRunner(setting, trial), SimpleNamespace(trial_id=trial.run, status="RUNNING")
            if scheduler:
                scheduler.on_trial_add(None, handle)
            while trial.status == "running" and not stop.is_set():
                with suppress(Terminated), _following(stop) as own_stop:
                    report = runner.advance(own_stop)
                    result = {"progress": report.progress, "value": report.value}
                    is_judged = scheduler and report.status == "running"
                    is_pruned = is_judged and scheduler.on_trial_result(None, handle, result) == scheduler.STOP
                    queue.record(trial, report, is_last=bool(is_pruned))
                    _log_end(trial, setting.config, setting.store)
                    continue
                stop.set()  # the trial took the signal that was meant for all
    _raise_if_stopped(setting, stop)


@contextmanager
def _following(stop: Event) -> Iterator[Event]:
    """An event that `stop` sets, but that one trial may set without ending the sweep."""
    own = Event()
    with repeatedly(lambda: own.set() if stop.is_set() else None, _FOLLOW_SECONDS):
        yield own


def _log_end(trial: Trial, config: SweepConfig, store: Store) -> None:
    """Tell MLflow that a trial was pruned or has failed, which the trial's own process may never learn."""
    if trial.status in ("pruned", "failed") and config.base.mlflow:
        log_run(Run.named(trial.run, store), state=trial.status)


def _raise_if_stopped(setting: TrialSetting, stop: Event) -> None:
    if stop.is_set():
        setting.folder.check_fence()
        log.warning("Stopped on request, with the running trials saved. The same command resumes the sweep")
        raise Terminated


def run_trials(setting: TrialSetting, queue: TrialQueue, concurrency: int, stop: Event) -> None:
    """SIGTERM or `stop` has every running trial save a checkpoint, and then raises `Terminated`."""
    placement, base, is_starved = setting.placement, setting.config.base, Event()
    assert placement is not None
    reservation, least = Reservation(placement.cpus, placement.gpus), placement.min_workers or placement.workers

    def watch() -> None:
        # Tune would wait for ever if the nodes went for good, so the loop below waits in its place.
        if Capacity.of_live_nodes().workers_that_fit(reservation.cpus, reservation.gpus) < least:
            is_starved.set()
        # A newer job may be waiting for the room that these trials hold.
        with suppress(UserError), without_retries():
            if setting.folder.is_superseded():
                stop.set()

    with stop_on_sigterm(stop), repeatedly(watch, _WATCH_SECONDS):
        while queue.has_work() and not stop.is_set():
            if reservation.wait_for(least, least, base.cluster.wait_minutes, stop.is_set):
                check_needs(base, setting.store.root, setting.dataset, placement)
                is_starved.clear()
                with flag_when(lambda: stop.is_set() or is_starved.is_set()) as flag:
                    _tune(setting, queue, concurrency, flag, is_starved)
    _raise_if_stopped(setting, stop)


def _tune(setting: TrialSetting, queue: TrialQueue, concurrency: int, flag: StopFlag, is_starved: Event) -> None:
    placement, shared = setting.placement, (setting, AwsSettings.of_this_process(), flag)
    assert placement is not None
    # A trial of several workers only waits for them. Beside the driver, it takes no worker's room and no node.
    beside_driver = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    needs = Reservation(placement.cpus, placement.gpus).resources if placement.workers == 1 else beside_driver
    resources = tune.PlacementGroupFactory([needs])
    searcher = _Searcher(queue, setting.store, flag)
    # A trial of several workers sees the flag while it waits. One that has no actor yet must be ended by Tune.
    stopper = _StopAll(is_starved.is_set) if placement.workers == 1 else None
    settings = _TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(concurrency)}  # so that nodes start side by side
    with environment(settings), tempfile.TemporaryDirectory(prefix="raycipe-") as scratch:
        tuner = tune.Tuner(
            tune.with_resources(tune.with_parameters(_Trainable, shared=shared), resources),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler_for(queue),
                num_samples=-1,
                max_concurrent_trials=concurrency,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=f"attempt-{queue.folder.attempt}",
                storage_path=scratch,
                verbose=0,
                stop=stopper,
                failure_config=tune.FailureConfig(max_failures=setting.config.base.cluster.max_failures),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:
            raise user_error_in(error) or error from None
    queue.unfinished += searcher.live.values()
