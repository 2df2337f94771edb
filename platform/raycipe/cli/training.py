"""The flags and the report that all training commands share."""

import argparse
import dataclasses
import shlex
from typing import TYPE_CHECKING, Any

from raycipe.cli.output import Output
from raycipe.errors import UserError
from raycipe_models.catalog import is_task_file, task_files

if TYPE_CHECKING:
    from raycipe.training.config import RunConfig
    from raycipe.training.outcome import RunResult

# Flag: the config key that it sets, its value's name, and its help.
_FLAGS = {
    "--data": (
        "data.source",
        "DATA",
        "a prepared dataset's name or URI, or raw files (default: the synthetic sample)",
    ),
    "--limit": (
        "data.limit",
        "N",
        "use the first N records of raw files, or N training records of a dataset",
    ),
    "--subset": ("data.subset", "N", "train on a fixed random N of the training records"),
    "--sentence-encoder --encoder": (
        "data.encoder",
        "NAME",
        "the sentence encoder for raw files: a Hugging Face name, a folder or hashing",
    ),
    "--verbs": (
        "data.verbs",
        "FILE",
        "a verb list (default: the data's own, else the words that open steps)",
    ),
    "--name": ("name", "NAME", "the same name resumes (default: a fresh one)"),
    "--register": ("register", "NAME", "the name to register the best checkpoint under"),
    "--preset": ("preset", "PRESET", "such as tiny, small or paper (default: the task's own)"),
    "--workers": (
        "cluster.workers",
        "N",
        "training workers (default 1); 0 trains in this process, without Ray",
    ),
    "--min-workers": ("cluster.min_workers", "N", "carry on with as few as N; --workers is then the most"),
    "--gpus-per-worker": (
        "cluster.gpus_per_worker",
        "F",
        "0 to 1 (default: 1 if the cluster has or can get GPUs)",
    ),
    "--max-steps": ("train.max_steps", "N", "pause after N updates; schedules keep their full length"),
    "--val-limit": ("validation.limit", "N", "validate on at most N records (default 10,000)"),
    "--seed": ("seed", "N", "seeds the weights, the data order and the noise (default 0)"),
    "--mlflow": ("mlflow", "URI", "also log settings and metrics to this MLflow tracking URI"),
}


_SHOWN = ("bleu1", "bleu4", "meteor", "cider", "rouge_l", "ing", "verb", "ingredient_f1", "segment_f1")
_RESUMING_FLAGS = ("--max-steps", "--workers", "--min-workers", "--gpus-per-worker", "--register", "--mlflow", "--data")


def add_training_arguments(parser: argparse.ArgumentParser, seeds: bool = True) -> None:
    parser.add_argument("--config", metavar="FILE", help="a YAML file, which flags override")
    _add_flags(parser, _FLAGS)
    if seeds:
        purpose = "train NAME-seed-N for each, as many at once as fit"
        parser.add_argument("--seeds", nargs="+", action="extend", type=int, metavar="N", help=purpose)


def add_resuming_arguments(parser: argparse.ArgumentParser) -> None:
    _add_flags(parser, {flag: (*_FLAGS[flag][:2], "default: as in the run's last job") for flag in _RESUMING_FLAGS})


def _add_flags(parser: argparse.ArgumentParser, flags: dict[str, tuple[str, str, str]]) -> None:
    for names, (key, value, purpose) in flags.items():
        parser.add_argument(*names.split(), dest=key, metavar=value, help=purpose)
    parser.set_defaults(overrides={})
    parser.epilog = "Any config key can be set by its dotted name, such as --model.alpha 1 or --train.epochs 3."


def task_argument(text: str) -> str:
    return text if is_task_file(text) else text.lower()


def overrides_of(args: argparse.Namespace) -> dict[str, Any]:
    """Values stay text: the config knows each key's type."""
    flags = {key: value for key, _, _ in _FLAGS.values() if (value := getattr(args, key, None)) is not None}
    return {key: None if value == "null" else value for key, value in (flags | args.overrides).items()}


def next_command(args: argparse.Namespace, *words: str) -> str:
    tasks = [word for file in task_files().values() for word in ("--task", str(file))]
    return shlex.join(["raycipe", *words, *tasks, *(["--store", args.store] if args.store else [])])


def train_on_seeds(config: "RunConfig", args: argparse.Namespace) -> Output:
    from tabulate import tabulate

    from raycipe.training.seeds import train_seeds

    if args.seed is not None:
        raise UserError("give --seed or --seeds, not both")
    result = train_seeds(config, args.seeds, args.store)
    first, names = result.runs[0], _shown(result.mean)
    rows = [[run.run, run.model, *(run.metrics[name] for name in names)] for run in result.runs]
    rows += [[label, "", *map(getattr(result, label).get, names)] for label in ("mean", "deviation")]
    lines = [
        f"Group {result.group}, validation on {first.dataset}" + " (synthetic data)" * first.synthetic + ":",
        tabulate(rows, ["run", "model", *names], floatfmt=".2f"),
        "",
        "To score it on the test split, and against other groups that you add:",
        "  " + next_command(args, "compare", result.group, "--data", first.dataset),
    ]
    return Output(dataclasses.asdict(result), "\n".join(lines))


def _shown(metrics: dict[str, float]) -> list[str]:
    return [name for name in metrics if name.endswith("_nll") or name.removeprefix("oracle_") in _SHOWN]


def suggest_evaluation(args: argparse.Namespace, result: "RunResult") -> list[str]:
    return ["Try next:", "  " + next_command(args, "evaluate", "--model", result.model, "--data", result.dataset)]


def report(result: "RunResult", closing: list[str]) -> Output:
    from tabulate import tabulate

    ending = {"paused": "paused", "stopped_early": "stopped early"}.get(result.state, "finished")
    lines = [
        f"Run {result.run} {ending} at step {result.step}. "
        f"Its best checkpoint, of step {result.best_step}, is {result.model}."
    ]
    if result.metrics:
        names = _shown(result.metrics)
        rows = {result.model: result.metrics} | {f"floor: {name}": floor for name, floor in result.floors.items()}
        table = [[label, *(metrics.get(name) for name in names)] for label, metrics in rows.items()]
        title = f"Validation on {result.dataset}" + " (synthetic data)" * result.synthetic
        lines += ["", f"{title}:", tabulate(table, ["", *names], floatfmt=".2f")]
        if any(name.startswith("oracle_") for name in names):
            lines.append("An oracle_ score picks the best candidate by reading the answer.")
    return Output(dataclasses.asdict(result), "\n".join([*lines, "", *closing]))
