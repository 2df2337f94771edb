"""Copying a run's settings, metrics and state to MLflow."""

import logging
from collections.abc import Mapping
from typing import Any

from raycipe.runs.recording import read_metrics
from raycipe.runs.run import Run

log = logging.getLogger(__name__)

_NOT_METRICS = {"format_version", "kind", "step", "time"}
_METRICS_PER_CALL = 1000
_STATUS = {
    **dict.fromkeys(("starting", "running"), "RUNNING"),
    **dict.fromkeys(("diverged", "failed", "died"), "FAILED"),
    **dict.fromkeys(("stopped", "pruned"), "KILLED"),
}


def log_run(
    run: Run, *, settings: Mapping[str, Any] | None = None, model: str | None = None, state: str | None = None
) -> None:
    """Send what MLflow does not have yet. Trouble there is a warning, because it must not cost a run.

    `state` is for a sweep, which knows better than the run what a pause means.
    """
    try:
        if uri := run.settings().get("mlflow"):
            _log_run(run, uri, settings or {}, model, state)
    except Exception as error:
        log.warning("Could not log the run to MLflow: %s", error)


def _log_run(run: Run, uri: str, settings: Mapping[str, Any], model: str | None, state: str | None) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client, record, status = MlflowClient(uri), run.record(), run.status()
    name = f"raycipe-{record.sweep or record.config['task']}"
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
        if (attempt := run.last_attempt()) and "git" in attempt.versions:
            tags["mlflow.source.git.commit"] = attempt.versions["git"]
        run_id, logged = client.create_run(experiment, run_name=record.name, tags=tags).info.run_id, 0
    if settings and not (runs and runs[0].data.params):
        client.log_batch(run_id, params=[Param(key, str(value)) for key, value in settings.items()])

    lines = [line for line in read_metrics(run) if line["step"] > logged]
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
    state = state or run.state()
    if state == "paused" and status and status.message:  # at `--max-steps` it has done what was asked
        state = "stopped"
    client.set_tag(run_id, "raycipe.state", state)
    if _STATUS.get(state) == "RUNNING":
        client.update_run(run_id, "RUNNING")
    else:
        client.set_terminated(run_id, _STATUS.get(state, "FINISHED"))
