"""The driver follows a run's status in the store, to show progress and to copy the metrics to MLflow."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from raycipe.errors import UserError
from raycipe.runs.run import Status, Validation
from raycipe.storage.configs import flatten
from raycipe.storage.retry import without_retries
from raycipe.training.config import RunConfig
from raycipe.training.job import Job
from raycipe.training.recording import read_metrics
from raycipe.utils.terminal import Progress
from raycipe.utils.threads import repeatedly

log = logging.getLogger(__name__)

_NOT_METRICS = {"format_version", "kind", "step", "time"}
_METRICS_PER_CALL = 1000
_STATUS = {"running": "RUNNING", "diverged": "FAILED", "failed": "FAILED"}

_POLL_SECONDS = 1.0
_HEADLINE_METRICS = ("bleu4", "cider", "oracle_bleu4")


def check_mlflow(config: RunConfig) -> None:
    if config.mlflow and find_spec("mlflow") is None:
        raise UserError("--mlflow needs MLflow: install Raycipe with its `mlflow` extra")


def log_to_mlflow(job: Job, model: str | None = None) -> None:
    """Send what MLflow does not have yet. Trouble there is a warning, because it must not cost a run."""
    if not job.config.mlflow:
        return
    try:
        _log_to_mlflow(job, job.config.mlflow, model)
    except Exception as error:
        log.warning("Could not log the run to MLflow: %s", error)


def _log_to_mlflow(job: Job, uri: str, model: str | None) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client, record, status = MlflowClient(uri), job.run.record(), job.run.status()
    name = f"raycipe-{record.sweep or job.config.task}"
    found = client.get_experiment_by_name(name)
    experiment = found.experiment_id if found else client.create_experiment(name)
    runs = client.search_runs([experiment], f"tags.`raycipe.uid` = '{record.uid}'")
    if runs:
        run_id, logged = runs[0].info.run_id, int(runs[0].data.tags.get("raycipe.step", 0))
    else:
        tags = {
            "raycipe.uid": record.uid,
            "raycipe.data": record.data.name,
            "raycipe.synthetic": record.data.synthetic,
        }
        run_id, logged = client.create_run(experiment, run_name=record.name, tags=tags).info.run_id, 0
        settings = flatten(job.config.fixed_settings())
        client.log_batch(run_id, params=[Param(key, str(value)) for key, value in settings.items()])

    lines = [line for line in read_metrics(job.run) if line["step"] > logged]
    metrics = [
        Metric(f"{line['kind']}/{key}", line[key], int(1000 * line["time"]), line["step"])
        for line in lines
        for key in line.keys() - _NOT_METRICS
    ]
    for first in range(0, len(metrics), _METRICS_PER_CALL):
        client.log_batch(run_id, metrics=metrics[first : first + _METRICS_PER_CALL])
    if lines:
        client.set_tag(run_id, "raycipe.step", lines[-1]["step"])
    if model:
        client.set_tag(run_id, "raycipe.model", model)
    client.update_run(run_id, _STATUS.get(status.state if status else "running", "FINISHED"))


class _Watcher:
    def __init__(self, job: Job, first_step: int, bars: ExitStack) -> None:
        self.job, self.bars, self.validated = job, bars, first_step
        self.progress: Progress | None = None
        self.first_step, self.is_reachable = first_step, True

    def poll(self) -> None:
        try:
            with without_retries():
                status = self.job.run.status()
                if status and status.attempt >= self.job.run.attempt:
                    self._show(status)
        except UserError as error:  # the workers decide whether that is the end; a bar can wait
            if self.is_reachable:
                log.warning("Progress is unknown for now: %s", error)
            self.is_reachable = False
        else:
            self.is_reachable = True

    def _show(self, status: Status) -> None:
        if self.progress is None:
            self.progress = self.bars.enter_context(Progress("Training", status.last_step, "step", self.first_step))
        note = ", ".join(f"{name} {loss:.3g}" for name, loss in status.losses.items() if name != "total")
        self.progress.advance(status.step - self.progress.done, note)
        for validation in status.validations:
            if validation.step > self.validated:
                self.validated = validation.step
                self.progress.say(self._describe(validation))
                log_to_mlflow(self.job)

    def _describe(self, validation: Validation) -> str:
        names = dict.fromkeys([self.job.config.validation.metric, *_HEADLINE_METRICS])
        scores = ", ".join(f"{name} {validation.metrics[name]:.3f}" for name in names if name in validation.metrics)
        epoch = validation.step / self.job.clock.steps_per_epoch
        return f"Step {validation.step} (epoch {epoch:.3g}): validation {scores}"


@contextmanager
def watching(job: Job, first_step: int) -> Iterator[None]:
    with ExitStack() as bars:
        watcher = _Watcher(job, first_step, bars)
        with repeatedly(watcher.poll, _POLL_SECONDS):
            yield
        watcher.poll()
