import argparse
from typing import Any

from raycipe.cli.output import Output
from raycipe.cli.training import add_training_arguments, next_command, overrides_of
from raycipe.utils.terminal import as_table, cell

_SWEEP_SECTIONS = ("asha", "finalists")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_arguments(parser, seeds=False)
    parser.add_argument(
        "--trials", metavar="N", help="the total number of trials; a larger number extends a finished sweep"
    )
    parser.add_argument("--hours", metavar="H", help="start no new trial after this long")
    parser.add_argument("--concurrency", metavar="N", help="trials at a time (default: as many as fit)")
    parser.add_argument("--retry-failed", action="store_true", help="run failed trials again, from their checkpoints")
    parser.epilog = f"{parser.epilog} These change the base run; --asha.KEY and --finalists.KEY change the sweep."


def run(args: argparse.Namespace) -> Output:
    from raycipe.sweeps.config import SweepConfig
    from raycipe.sweeps.search import trial_rows
    from raycipe.sweeps.sweep import sweep

    settings: dict[str, Any] = {
        key: getattr(args, key) for key in ("trials", "hours", "concurrency") if getattr(args, key)
    }
    overrides = {}
    for key, value in overrides_of(args).items():
        section, _, rest = key.partition(".")
        if section in _SWEEP_SECTIONS:
            settings.setdefault(section, {})[rest] = value
        elif key == "name":
            settings[key] = value
        else:
            overrides[key] = value
    config = SweepConfig.load(args.config, overrides, **settings)
    result = sweep(config, args.store, retry_failed=args.retry_failed)

    best = result.best_trial
    data = {
        "sweep": result.sweep,
        "metric": result.metric,
        "trials": [
            trial.model_dump(include={"id", "params", "status", "steps", "run", "message"}) | {"value": trial.value}
            for trial in result.trials
        ],
        "best": result.best,
        "best_trial": best.id,
        "best_params": best.params,
        "finalists": [{"id": id_, "values": values} for id_, values in result.finalists.items()],
        "importances": result.importances,
        "steps_share": result.steps_share,
        "config": result.config_uri,
        "study": result.study_uri,
        "synthetic": result.synthetic,
    }
    parameters = [
        {"key": key, "best": best.params.get(key), "importance": result.importances.get(key)} for key in config.space
    ]
    lines = [
        f"Sweep {result.sweep}" + " on synthetic data" * result.synthetic + ":",
        as_table(trial_rows(result.trials, list(config.space), result.metric)),
        f"The trials took {result.steps_share:.0%} of the steps of running all to the end.",
        *(
            f"Trial {id_} on each seed: {', '.join(cell(v) or 'no value' for v in values)}"
            for id_, values in result.finalists.items()
        ),
        "",
        f"Best: trial {best.id}, {result.metric} {best.value:.4f}, registered as {result.best}",
        as_table(parameters),
        "",
        f"Train it again: {next_command(args, 'train', '--config', result.config_uri)}",
        f"The study, for Optuna's tools: {result.study_uri}",
    ]
    return Output(data, "\n".join(lines))
