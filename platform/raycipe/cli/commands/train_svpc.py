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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_arguments(parser)
    parser.add_argument("--variant", type=str.lower, choices=["v", "vi", "viv", "vivt"], help="default vivt")
    parser.add_argument(
        "--task", type=task_argument, help="a baseline instead: mart, mart-i, transformer-xl or transformer-xl-i"
    )
    parser.add_argument("--stream", nargs="+", action="extend", metavar="S", help="video (default), speech, or both")
    parser.add_argument("--word-vectors", metavar="FILE", help="a GloVe text file (default: the sentence encoder)")
    parser.add_argument(
        "--shuffle-ingredients",
        action="store_true",
        default=None,
        help="hide the order of each ingredient list",
    )


def run(args: argparse.Namespace) -> Output:
    from raycipe.training.config import RunConfig
    from raycipe.training.train import train_svpc

    own = {
        "task": args.task,
        "model.variant": args.variant,
        "model.streams": args.stream,
        "model.shuffle_ingredients": args.shuffle_ingredients,
        "data.word_vectors": args.word_vectors,
    }
    overrides = {key: value for key, value in own.items() if value is not None} | overrides_of(args)
    config = RunConfig.load(args.config, overrides, task="svpc")
    if args.seeds:
        return train_on_seeds(config, args)
    result = train_svpc(config, args.store)
    return report(result, suggest_evaluation(args, result))
