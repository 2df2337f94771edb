import argparse

from raycipe.cli.output import Output
from raycipe.cli.training import (
    add_training_arguments,
    overrides_of,
    report,
    suggest_evaluation,
    task_argument,
    train_on_seeds,
)
from raycipe.errors import UserError
from raycipe_models.catalog import task_paths


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choices = f"{', '.join(task_paths())}, or FILE.py:Class"
    parser.add_argument("--task", type=task_argument, help=f"{choices} (default: the config's)")
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> Output:
    if not (args.task or args.config):
        raise UserError(f"say what to train, with --config FILE or with --task and one of: {', '.join(task_paths())}")

    from raycipe.training.config import RunConfig
    from raycipe.training.train import train

    config = RunConfig.load(args.config, ({"task": args.task} if args.task else {}) | overrides_of(args))
    if args.seeds:
        return train_on_seeds(config, args)
    result = train(config, args.store)
    return report(result, suggest_evaluation(args, result))
