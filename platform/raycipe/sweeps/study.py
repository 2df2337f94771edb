"""The Optuna study, rebuilt from the trial records whenever it is needed."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import optuna
from optuna.trial import TrialState

from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import Params, Trial, Value, best_first
from raycipe.sweeps.space import Dimension, draw, grid_points
from raycipe_models.seeds import derive_seed

RANDOM_TRIALS = 4
"""Before TPE takes over. Optuna's default of 10 would use up a typical budget."""
_TPE_DRAWS, _RANDOM_DRAWS = 10, 200
_STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}

optuna.logging.set_verbosity(optuna.logging.ERROR)


def _frozen(config: SweepConfig, trial: Trial, state: TrialState, value: float | None) -> optuna.trial.FrozenTrial:
    return optuna.trial.create_trial(
        state=state,
        value=value,
        params=trial.params,
        distributions={key: config.space[key].distribution() for key in trial.params},
        intermediate_values=trial.reports if trial.value is not None else {},
        user_attrs={"run": trial.run, "status": trial.status},
    )


def _study(config: SweepConfig, trials: Sequence[Trial], *, to_sample: bool, **options: object) -> optuna.Study:
    study = optuna.create_study(direction="maximize" if config.maximizes else "minimize", **options)  # type: ignore[arg-type]
    for trial in trials:
        # TPE ignores failures, but ranks a trial pruned without a value last, and so learns to avoid it.
        state = TrialState.PRUNED if to_sample and trial.status == "diverged" else _STATES[trial.status]
        study.add_trial(_frozen(config, trial, state, None if trial.status == "running" else trial.value))
    return study


def next_params(config: SweepConfig, trials: Sequence[Trial]) -> Params | None:
    """The next point to try: the paper's first, and never one tried before. None when there is none left."""
    tried, base = [trial.params for trial in trials], config.first_values()
    if config.search == "grid":

        def changes(point: Params) -> int:
            return sum(key not in base or base[key] != value for key, value in point.items())

        points = sorted(grid_points(config.space), key=changes)
        allowed = (point for point in points if changes(point) <= (config.max_changes or len(config.space)))
        return next((point for point in allowed if point not in tried), None)

    study = _study(config, trials, to_sample=True)
    for attempt in range(_TPE_DRAWS + _RANDOM_DRAWS):
        seed = derive_seed(config.seed, len(trials), attempt) % 2**32
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True)
        study.sampler = tpe if attempt < _TPE_DRAWS else optuna.samplers.RandomSampler(seed)
        params = _ask(study, config, {} if trials else base)
        if params not in tried:
            return params
    return None


def _ask(study: optuna.Study, config: SweepConfig, fixed: Params) -> Params:
    trial = study.ask()

    def pick(key: str, dimension: Dimension) -> Value:
        if key in fixed:
            return fixed[key]
        if dimension.integer:
            return trial.suggest_int(key, *dimension.integer)
        if bounds := dimension.uniform or dimension.log:
            return trial.suggest_float(key, *bounds, log=dimension.log is not None)
        return trial.suggest_categorical(key, dimension.extremes)

    return draw(config.space, pick)


def importances(config: SweepConfig, trials: Sequence[Trial]) -> dict[str, float]:
    """Each key's share in explaining the trials' ranks. Ranks let the stopped and diverged ones count too."""
    ranking = best_first(trials, config.maximizes) + [trial for trial in trials if trial.status == "diverged"]
    if len(ranking) < 2:
        return {}
    study = optuna.create_study(direction="minimize")
    study.add_trials(_frozen(config, trial, TrialState.COMPLETE, rank) for rank, trial in enumerate(ranking))
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(study)
    return {key: float(share) for key, share in shares.items()}


def as_sqlite(config: SweepConfig, name: str, trials: Sequence[Trial]) -> bytes:
    """A database that Optuna's own tools open."""
    with tempfile.TemporaryDirectory(prefix="raycipe-") as folder:
        file = Path(folder, "study.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{file}")
        _study(config, trials, to_sample=False, storage=storage, study_name=name)
        storage.engine.dispose()
        return file.read_bytes()
