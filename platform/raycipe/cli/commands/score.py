import argparse

from raycipe.cli.output import Output
from raycipe.cli.scores import add_scoring_arguments, result_output, scoring_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--predictions",
        required=True,
        metavar="FILE",
        help="YouCook2's JSON, JSON Lines, or what evaluate or infer kept",
    )
    add(
        "--references",
        required=True,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="annotation files of any splits, or one prepared dataset",
    )
    add(
        "--protocol",
        choices=["paragraph", "step", "dense"],
        help="dense is for found steps (default: paragraph, or the one that evaluate used)",
    )
    add("--split", help="default: the one that the predictions belong to")
    add("--against", metavar="FILE", help="other predictions, for a paired comparison")
    add(
        "--pair",
        choices=["auto", "time", "position"],
        default="auto",
        help="steps by overlap in time or by position (default: by time if the predictions have times of their own)",
    )
    add_scoring_arguments(parser)


def run(args: argparse.Namespace) -> Output:
    from raycipe.evaluation.score import score

    result = score(
        args.predictions,
        args.references,
        protocol=args.protocol,
        split=args.split,
        against=args.against,
        scoring=scoring_of(args),
        store=args.store,
        pair=args.pair,
    )
    return result_output(result, args.predictions)
