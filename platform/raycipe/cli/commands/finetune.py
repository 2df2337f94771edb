import argparse

from raycipe.cli.output import Output
from raycipe.cli.training import (
    add_training_arguments,
    overrides_of,
    report,
    suggest_evaluation,
    train_on_seeds,
)
from raycipe.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="REF", help="the parent, such as gepsan@best")
    parser.add_argument(
        "--stream", nargs="+", action="extend", metavar="S", help="text, video or speech (default: the parent's)"
    )
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> Output:
    from raycipe.training.finetune import finetune, finetuning_config

    overrides = ({"model.streams": args.stream} if args.stream else {}) | overrides_of(args)
    config = finetuning_config(args.model, args.config, overrides, args.store)
    if not config.data.source:
        raise UserError("give the data to fine-tune on with --data")
    if args.seeds:
        return train_on_seeds(config, args)
    result = finetune(config, args.store)
    coverage = [f"Of the new {kind}, {result.parent} knows {covered}." for kind, covered in result.coverage.items()]
    return report(result, [*coverage, "", *suggest_evaluation(args, result)])
