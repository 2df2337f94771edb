"""What follows a fault, without Ray. tests/cluster/ has the real ones."""

import os
import signal
import threading

import pytest

from raycipe.errors import Superseded, Terminated, UserError, WorkersDied, WorkersLost
from raycipe.runs.checkpoints import Checkpoints
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from raycipe.training.group import Group
from raycipe.training.loop import fit
from raycipe.training.restarts import train_until_done
from raycipe.training.start import open_job
from raycipe.training.train import train
from raycipe.training.update import Updater
from tests.support.datasets import sample_dataset
from tests.support.disks import fill, small_disk
from tests.support.training import tiny_config


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return sample_dataset(tmp_path_factory.mktemp("data"), 20)


@pytest.fixture(scope="module")
def config(dataset):
    settings = {"train.batch_size": 6, "train.epochs": 2, "validation.generate": False, "cluster.max_failures": 1}
    return tiny_config(dataset, name="run", **settings)


@pytest.fixture(scope="module")
def undisturbed(config, tmp_path_factory):
    return train(config, tmp_path_factory.mktemp("store")).weights_sha256


@pytest.fixture
def job(config, dataset, tmp_path):
    return open_job(config, dataset, open_store(tmp_path))


def at_step(monkeypatch, step, action):
    update = Updater.step
    monkeypatch.setattr(Updater, "step", lambda self, clock: (update(self, clock), clock.step + 1 == step and action()))


def test_progress_renews_the_retries_and_each_restart_fences_out_the_last(job, config, undisturbed, tmp_path):
    starts = []

    def one_step_then_die(job):
        starts.append(job)
        group = Group()
        group.stop.set()
        fit(job, group, 1)
        raise WorkersLost("gone")

    ended = train_until_done(job, one_step_then_die, threading.Event())
    assert [start.run.attempt for start in starts] == [1, 2, 3, 4, 5, 6]
    assert (starts[-2].run.is_superseded(), ended.run.is_superseded()) == (True, False)
    assert train(config, tmp_path).weights_sha256 == undisturbed


def test_failures_without_progress_end_the_run(job):
    def die(job):
        raise WorkersLost("out of memory")

    with pytest.raises(WorkersDied, match=r"(?s)failed 2 time.*out of memory"):
        train_until_done(job, die, threading.Event())
    assert (job.run.status().state, job.run.status().attempt) == ("failed", 2)


def test_a_restart_never_takes_the_run_back_from_a_newer_job(job):
    def lose_to_a_rival(job):
        job.run.claim({})
        raise WorkersLost("gone")

    with pytest.raises(Superseded):
        train_until_done(job, lose_to_a_rival, threading.Event())
    with pytest.raises(Superseded):
        job.run.renew()
    assert len((job.run.root / "attempts").children()) == 2


def test_sigterm_saves_that_very_step(config, undisturbed, tmp_path, monkeypatch):
    handler = signal.getsignal(signal.SIGTERM)
    at_step(monkeypatch, 2, lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Terminated) as ending:
        train(config, tmp_path)
    run = Run.named("run", open_store(tmp_path))
    assert (ending.value.code, run.status().state, Checkpoints(run).latest().step) == (143, "paused", 2)
    assert signal.getsignal(signal.SIGTERM) == handler
    assert train(config, tmp_path).weights_sha256 == undisturbed


def test_training_goes_on_during_an_upload_and_does_not_change_it(job, config, undisturbed, tmp_path, monkeypatch):
    went_on, save = threading.Event(), Checkpoints.save

    def slow_save(self, state, *files):
        assert went_on.wait(60)
        assert self.run.status().state == "running", "no status may promise a checkpoint that is not there"
        if state.step > 3:
            raise UserError("the store is gone")
        return save(self, state, *files)

    at_step(monkeypatch, 5, went_on.set)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="the store is gone"):
        patch.setattr(Checkpoints, "save", slow_save)
        fit(job, Group(), 1)
    assert Checkpoints(job.run).latest().step == 3
    assert train(config, tmp_path).weights_sha256 == undisturbed


def test_a_full_disk_is_named_and_costs_no_checkpoint(config, undisturbed, tmp_path, monkeypatch):
    with small_disk(tmp_path / "disk", 16) as disk:
        train(config.override({"train.max_steps": 2}), disk)
        with monkeypatch.context() as patch, pytest.raises(UserError, match="The disk is full"):
            at_step(patch, 3, lambda: fill(disk))
            train(config, disk)
        assert Checkpoints(Run.named("run", open_store(disk))).latest().step == 2
        (disk / "filler").unlink()
        assert train(config, disk).weights_sha256 == undisturbed


def test_fewer_workers_than_the_least_is_refused(config):
    with pytest.raises(UserError, match="min_workers is 3, but workers, the most to use, is 2"):
        config.override({"cluster.workers": 2, "cluster.min_workers": 3})
