"""A training job from start to finish."""

import logging
from contextlib import ExitStack
from threading import Event

import torch

from raycipe.cluster.connection import connect
from raycipe.cluster.cuda import usable_gpus, worker_device
from raycipe.cluster.stopping import stop_on_sigterm
from raycipe.data.dataset import Dataset
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import Preparation, find_data
from raycipe.errors import Stopped, Terminated, UserError
from raycipe.evaluation.meteor import Meteor
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.heartbeat import attending
from raycipe.runs.run import Run
from raycipe.storage.location import locate
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe.training.config import RunConfig
from raycipe.training.group import Group
from raycipe.training.job import Job
from raycipe.training.loop import fit
from raycipe.training.monitor import check_mlflow, log_to_mlflow, watching
from raycipe.training.outcome import RunResult, register_best
from raycipe.training.placement import Placement, check_needs, place
from raycipe.training.restarts import train_until_done
from raycipe.training.start import check_same_settings, open_job

log = logging.getLogger(__name__)


def train(config: RunConfig, store: StoreLike = None) -> RunResult:
    """Prepare the data if need be, train or resume, and register the best checkpoint."""
    store = open_store(store)
    config, data = find_training_data(config, store)
    if config.name and (run := Run.named(config.name, store)).exists():
        preset = run.record().config["preset"]
        config = next((earlier for earlier in config.with_earlier_defaults() if earlier.preset == preset), config)
        check_same_settings(config, run)
    with ExitStack() as connection:
        placement = None
        if config.cluster.workers:
            connection.enter_context(connect())
            placement = place(config)
        check_needs(config, store.root, data, placement)
        job = open_job(config, data if isinstance(data, Dataset) else data.run(), store)
        return train_job(job, placement, store)


def train_job(job: Job, placement: Placement | None, store: Store, stop: Event | None = None) -> RunResult:
    """Train a run that has been opened, show its progress, and register its best checkpoint."""
    start = Checkpoints(job.run).latest()
    assert start is not None
    log.info(
        "Run %s: %s, %d steps an epoch, to step %d",
        job.run.name,
        f"resuming from step {start.step}" if start.step else "starting",
        job.clock.steps_per_epoch,
        job.last_step,
    )
    try:
        with watching(job, start.step):
            job = run_job(job, placement, stop)
    finally:
        log_to_mlflow(job)
    result = register_best(job, store)
    log_to_mlflow(job, result.model)
    return result


def find_training_data(config: RunConfig, store: Store) -> tuple[RunConfig, Dataset | Preparation]:
    """The checks that need no cluster, and the data. On a prepared dataset, a limit means a subset."""
    check_mlflow(config)
    if config.validation.metric.endswith("meteor"):
        Meteor().close()  # fails at once without Java
    # A sweep's trials may run in another folder than the driver.
    files = {"data.verbs": config.data.verbs, "data.word_vectors": config.data.word_vectors}
    config = config.override({key: str(locate(uri)) for key, uri in files.items() if uri})
    options = PrepareConfig(
        limit=config.data.limit,
        encoder=config.data.encoder,
        workers=None if config.cluster.workers else 0,
        gpus_per_worker=config.cluster.gpus_per_worker,
        wait_minutes=config.cluster.wait_minutes,
    )
    data = find_data(config.data.source, store, options)
    if isinstance(data, Dataset):
        used = data.manifest.options["encoder"]
        if config.data.encoder not in (None, used):
            raise UserError(f"the dataset {data.name} was prepared with the encoder {used}: leave out --encoder")
        config = config.override({"data.subset": config.data.subset or config.data.limit})
    return config, data


def run_job(job: Job, placement: Placement | None, stop: Event | None = None) -> Job:
    """Train up to the job's last step: on Ray Train workers, or with no placement in this process.

    SIGTERM or `stop` saves a checkpoint and raises `Terminated`, and `runs stop` likewise `Stopped`. Returns the job as
    of its last restart.
    """
    with stop_on_sigterm(stop or Event()) as stop, attending(job.run, stop) as is_asked:
        try:
            if placement:
                from raycipe.training.ray_train import fit_on_workers

                return train_until_done(job, lambda job: fit_on_workers(job, placement, stop), stop)
            group = Group(device=_own_device(job.config), stop=stop)
            return train_until_done(job, lambda job: fit(job, group, job.config.cluster.threads), stop)
        except Terminated:
            if is_asked.is_set() and (status := job.run.status()):
                raise Stopped({"run": job.run.name, "state": status.state, "step": status.step}) from None
            raise


def _own_device(config: RunConfig) -> torch.device:
    wanted = config.cluster.gpus_per_worker
    return torch.device(worker_device(usable_gpus() if wanted is None else wanted))


def pretrain(config: RunConfig | None = None, store: StoreLike = None) -> RunResult:
    """Train a next-step model; by default GEPSAN on the synthetic sample."""
    return train(_of_kind(config or RunConfig.load(), "next_step"), store)


def train_svpc(config: RunConfig | None = None, store: StoreLike = None) -> RunResult:
    """Train a captioner; by default SVPC on the synthetic sample."""
    return train(_of_kind(config or RunConfig.load(task="svpc"), "caption"), store)


def _of_kind(config: RunConfig, predicts: str) -> RunConfig:
    if config.task_type.predicts != predicts:
        other_command = {"next_step": "pretrain", "caption": "train-svpc"}.get(config.task_type.predicts, "train")
        raise UserError(f"the task {config.task} is trained with `raycipe {other_command}`")
    return config
