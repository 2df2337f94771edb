import argparse
import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

from raycipe.cli.commands.transfer import add_transfer_arguments, transfer_of
from raycipe.cli.output import Output
from raycipe.cli.training import add_training_arguments, overrides_of
from raycipe.errors import UserError
from raycipe.evaluation.metric_names import ORACLE
from raycipe.evaluation.published import GEPSAN_METRICS

if TYPE_CHECKING:
    from raycipe.crossval import FoldsResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="REF", help="a pretrained next-step model")
    add("--stream", metavar="S", help="text, video or speech (default: the model's)")
    add("--protocol", nargs="+", default=[], choices=["zero-shot", "unseen", "seen"], help="default: all that apply")
    add("--fold-seed", type=int, default=0, metavar="N", help="seeds the folds and the scoring (default 0)")
    add("--no-meteor", action="store_true", help="leave out METEOR, which is slow and needs Java")
    add_training_arguments(parser, seeds=False)
    add_transfer_arguments(parser)


def run(args: argparse.Namespace) -> Output:
    from raycipe.crossval import folds
    from raycipe.evaluation.options import Scoring

    overrides = ({"model.streams": args.stream} if args.stream else {}) | overrides_of(args)
    if "data.source" not in overrides:
        raise UserError("give the annotated videos with --data")
    result = folds(
        args.model,
        overrides["data.source"],
        protocols=args.protocol,
        file=args.config,
        overrides=overrides,
        transfer=transfer_of(args),
        scoring=Scoring(meteor=not args.no_meteor, seed=args.fold_seed),
        store=args.store,
    )
    lines = [
        f"{result.model} on the {result.stream} of {result.dataset}, mean of four folds of dishes",
        "",
        _table(result, "single prediction", ""),
        "",
        _table(result, "best of 5 (oracle)", ORACLE),
        "",
        f"Ingredient lists: {result.ingredient_lists}.",
        "Lists that were taken from the videos' captions give away words of later steps, and perhaps their order.",
        "The paper's rows are for YouCook2, with other folds, lists, vocabularies and features. It chose each epoch on",
        "the test half; here a slice of the training videos did.",
        *result.notes,
    ]
    return Output(dataclasses.asdict(result), "\n".join(lines))


def _table(result: "FoldsResult", heading: str, prefix: str) -> str:
    from tabulate import tabulate

    rows: dict[str, Mapping[str, float]] = {}
    for protocol, scores in result.protocols.items():
        rows |= {protocol: scores.metrics, f"{protocol}: the paper": scores.paper}
    for protocol, scores in list(result.protocols.items())[-1:]:
        rows |= {f"{protocol}, floor: {name}": floor for name, floor in scores.floors.items()}
    cells = [[label, *(metrics.get(prefix + name) for name in GEPSAN_METRICS)] for label, metrics in rows.items()]
    return tabulate([row for row in cells if set(row[1:]) != {None}], [heading, *GEPSAN_METRICS], floatfmt=".1f")
