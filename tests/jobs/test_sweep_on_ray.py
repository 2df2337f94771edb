import pytest
import ray
import yaml
from ray.util import placement_group_table, state

from raycipe.registry.registry import Registry
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from raycipe.sweeps.records import SweepFolder
from raycipe.training.config import RunConfig
from tests.support.commands import run, run_json
from tests.support.datasets import sample_dataset
from tests.support.processes import job_until_killed, wait_for, while_alive

pytestmark = pytest.mark.ray

# Ray's own, one of each to a cluster.
SERVICES = {"_StatsActor", "_AutoscalingCoordinatorActor", "ActorLocationTracker", "TrainStateActor", "JobSupervisor"}


def arguments(tmp_path, store, space, **settings):
    base = {"preset": "tiny", "train.epochs": 5, "train.batch_size": 8, "model.beta_schedule.shape": "constant"}
    base |= {"data": sample_dataset(store, 40).name, "validation.generate": False, "cluster.threads": 1}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump({"base": base, "space": space, **settings}))
    return ["--config", tmp_path / "sweep.yaml", "--store", store]


def leftovers(cluster):
    actors = state.list_actors(address=f"http://{cluster.dashboard_url}", filters=[("state", "!=", "DEAD")])
    groups = [group for group in placement_group_table().values() if group["state"] != "REMOVED"]
    return [actor.class_name for actor in actors if actor.class_name not in SERVICES] + groups


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_eight_trials_with_early_stopping_leave_nothing_behind(workers, ray_cluster, tmp_path, capsys):
    # Every rate but the first trial's is too low, so ASHA has something to stop.
    space = {"optim.lr": {"choice": [0.01, *(n * 1e-6 for n in range(1, 8))]}}
    flags = arguments(tmp_path, tmp_path / "store", space, asha={"grace": 0.4}, concurrency=1)
    result = run_json(capsys, "sweep", *flags, "--trials", 8, "--workers", workers)

    statuses = [trial["status"] for trial in result["trials"]]
    assert len(statuses) == 8
    assert set(statuses) == {"complete", "pruned"}
    assert all(trial["steps"] == (8 if trial["status"] == "pruned" else 20) for trial in result["trials"])
    lineage = Registry(tmp_path / "store").resolve(result["best"]).lineage
    assert (lineage.sweep, lineage.trial, result["best_params"]) == (result["sweep"], 0, {"optim.lr": 0.01})
    assert RunConfig.load(result["config"]).cluster.workers == workers
    wait_for(lambda: not leftovers(ray_cluster), f"the end of {leftovers(ray_cluster)}", 60)
    wait_for(lambda: ray.available_resources()["CPU"] == ray.cluster_resources()["CPU"], "every CPU", 60)


def test_a_killed_sweep_resumes_from_s3_on_another_cluster_and_extends(ray_cluster, bucket, tmp_path, capsys):
    store = open_store(f"{bucket}/store")
    flags = [*arguments(tmp_path, store, {"model.alpha": {"log": [0.1, 10]}}, name="s"), "--concurrency", 1]
    folder = SweepFolder(store.folder("sweep", "s"))

    def attempts():
        return {run.name: len((run.root / "attempts").children()) for run in Run.all(store)}

    def is_under_way(trial):
        status = Run.named(trial.run, store).status()
        return trial.id > 0 and trial.status == "running" and status and status.validations

    with job_until_killed("sweep.py", *flags, "--trials", 4) as job:
        while_alive(job, lambda: any(map(is_under_way, folder.trials())))
    before, attempts_before = folder.trials(), attempts()
    finished = [trial for trial in before if trial.status != "running"]
    assert 0 < len(finished) < 4

    trials = run_json(capsys, "sweep", *flags, "--trials", 4)["trials"]
    assert len({trial["params"]["model.alpha"] for trial in trials}) == len(trials) == 4
    assert {trial["status"] for trial in trials} <= {"complete", "pruned"}
    assert [trial["params"] for trial in trials[: len(before)]] == [trial.params for trial in before]
    assert all(attempts()[trial.run] == attempts_before[trial.run] for trial in finished)

    attempts_before = attempts()
    extended = run_json(capsys, "sweep", *flags, "--trials", 6)["trials"]
    assert extended[:4] == trials
    assert len({trial["params"]["model.alpha"] for trial in extended}) == 6
    assert attempts() == attempts_before | {"s-trial-4": 1, "s-trial-5": 1}
    assert "base.model.gamma was 1.0, now 2.0" in run(capsys, "sweep", *flags, "--model.gamma", 2, code=2).err


def test_bad_trials_never_win_and_finalists_run_on_more_seeds(ray_cluster, tmp_path, capsys):
    verbs = tmp_path / "verbs.txt"
    space = {"optim.lr": {"choice": [0.01, 1e30]}, "data.verbs": {"choice": [None, str(verbs)]}}
    settings = {"search": "grid", "max_changes": 1, "asha": {"enabled": False}, "finalists": {"top": 2, "seeds": 2}}
    flags = arguments(tmp_path, tmp_path / "store", space, **settings)
    result = run_json(capsys, "sweep", *flags)
    outcomes = {trial["status"]: trial["value"] for trial in result["trials"]}
    assert (outcomes["diverged"], outcomes["failed"], result["best_trial"]) == (None, None, 0)

    verbs.write_text("add\n")
    retried = run_json(capsys, "sweep", *flags, "--retry-failed")
    assert sorted(trial["status"] for trial in retried["trials"]) == ["complete", "complete", "diverged"]
    assert [len(set(finalist["values"])) for finalist in retried["finalists"]] == [2, 2]
    assert "Train it again" in run(capsys, "sweep", *flags).out
