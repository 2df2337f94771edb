"""A copy of a run's settings and metrics in MLflow. The store stays the source of truth."""

import logging
from importlib.util import find_spec

from raycipe.errors import UserError
from raycipe.runtime.configs import flatten
from raycipe.training.config import RunConfig
from raycipe.training.job import Job
from raycipe.training.journal import read_metrics

log = logging.getLogger(__name__)

_NOT_METRICS = {"format_version", "kind", "step", "time"}
_METRICS_PER_CALL = 1000
_STATUS = {"running": "RUNNING", "diverged": "FAILED", "failed": "FAILED"}


def check_mlflow(config: RunConfig) -> None:
    if config.mlflow and find_spec("mlflow") is None:
        raise UserError("--mlflow needs MLflow: install Raycipe with its `mlflow` extra")


def mirror_to_mlflow(job: Job, model: str | None = None) -> None:
    """Send what MLflow does not have yet. Trouble there is a warning, because it must not cost a run."""
    if not job.config.mlflow:
        return
    try:
        _mirror(job, job.config.mlflow, model)
    except Exception as error:
        log.warning("Could not mirror the run to MLflow: %s", error)


def _mirror(job: Job, uri: str, model: str | None) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client, record, status = MlflowClient(uri), job.run.record(), job.run.status()
    name = f"raycipe-{record.sweep or job.config.task}"
    found = client.get_experiment_by_name(name)
    experiment = found.experiment_id if found else client.create_experiment(name)
    runs = client.search_runs([experiment], f"tags.`raycipe.uid` = '{record.uid}'")
    if runs:
        run_id, mirrored = runs[0].info.run_id, int(runs[0].data.tags.get("raycipe.step", 0))
    else:
        tags = {
            "raycipe.uid": record.uid,
            "raycipe.data": record.data.name,
            "raycipe.synthetic": record.data.synthetic,
        }
        run_id, mirrored = client.create_run(experiment, run_name=record.name, tags=tags).info.run_id, 0
        settings = flatten(job.config.fixed_settings())
        client.log_batch(run_id, params=[Param(key, str(value)) for key, value in settings.items()])

    lines = [line for line in read_metrics(job.run) if line["step"] > mirrored]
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
