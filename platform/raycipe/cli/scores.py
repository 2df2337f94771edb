"""The flags and tables that `score` and `evaluate` share."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tabulate import tabulate

from raycipe.cli.output import Output
from raycipe.evaluation.metric_names import ORACLE
from raycipe.evaluation.options import Scoring

if TYPE_CHECKING:
    from raycipe.evaluation.result import Comparison, Difference, Interval, Result

_JSON_ONLY = tuple(f"{kind}{n}" for kind in ("repetition", "diversity") for n in (2, 3))
_CURVE_COLUMNS = ("bleu1", "bleu4", "meteor", "cider", "ing", "verb", "ingredient_f1")


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("scoring").add_argument
    add("--verbs", metavar="FILE", help="the verb list (default: the words that open training steps)")
    add("--ingredient-list", metavar="FILE", help="the ingredient list (default: the references' names)")
    add("--no-meteor", action="store_true", help="leave out METEOR, which is slow and needs Java")
    add("--sentence-average", action="store_true", help="add BLEU and METEOR as means over the examples")
    add("--resamples", type=int, default=Scoring.resamples, metavar="N", help="of the bootstrap; 0 for none")
    add("--subset", "--limit", dest="limit", type=int, metavar="N", help="use a seeded subset of a dataset's records")
    add("--only-step", type=int, metavar="N", help="score only each record's Nth step (step protocol)")
    add("--seed", type=int, default=0, metavar="N", help="of candidates, subsets, floors and the bootstrap")


def scoring_of(args: argparse.Namespace) -> Scoring:
    return Scoring(
        verbs=args.verbs,
        ingredient_list=args.ingredient_list,
        meteor=not args.no_meteor,
        sentence_average=args.sentence_average,
        resamples=args.resamples,
        limit=args.limit,
        seed=args.seed,
        step=args.only_step,
    )


def result_output(result: "Result", title: str, closing: Sequence[str] = ()) -> Output:
    steps = f", {result.examples:,} steps" if result.protocol == "step" else ""
    shown = [name for name in result.metrics if not name.endswith(_JSON_ONLY)]
    blocks = [
        f"{title}: {result.protocol} protocol, split {result.split}, {result.videos:,} records{steps}",
        _scores(result, "single prediction", [name for name in shown if not name.startswith(ORACLE)]),
    ]
    if result.oracle_curve:
        heading = f"best of {max(result.oracle_curve)} (oracle)"
        blocks += [
            _scores(result, heading, [name for name in shown if name.startswith(ORACLE)]),
            _curve(result),
        ]
    if result.comparison:
        blocks.append(_comparison(result, result.comparison, shown))
    blocks.append("\n".join([*result.notes, *closing]))
    return Output(result.model_dump(mode="json"), "\n\n".join(blocks))


def _scores(result: "Result", heading: str, names: Sequence[str]) -> str:
    floors = {name: metrics for name, metrics in result.floors.items() if names[0] in metrics}
    rows = [
        [name, _number(result.metrics[name]), _range(result.intervals.get(name))]
        + [_number(metrics.get(name)) for metrics in floors.values()]
        for name in names
    ]
    return table([heading, "score", "95% interval", *(f"floor: {_wrapped(name)}" for name in floors)], rows)


def _curve(result: "Result") -> str:
    names = [ORACLE + name for name in _CURVE_COLUMNS if ORACLE + name in result.metrics]
    rows = [[str(k), *(_number(scores[name]) for name in names)] for k, scores in result.oracle_curve.items()]
    return table(["k", *names], rows)


def _comparison(result: "Result", comparison: "Comparison", names: Sequence[str]) -> str:
    rows = [
        [
            name,
            _number(result.metrics[name]),
            _number(comparison.metrics[name]),
            *difference_cells(difference),
        ]
        for name, difference in comparison.differences.items()
        if name in names
    ]
    paired = table(["paired", "this", "other", "difference", "95% interval", "p"], rows)
    return f"against {comparison.against}\n{paired}"


def difference_cells(difference: "Difference") -> list[str]:
    p_value = "" if difference.p_value is None else f"{difference.p_value:.3f}"
    return [f"{difference.value:+.2f}", _range(difference.interval), p_value]


def table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return tabulate(rows, headers, disable_numparse=True, colalign=["left", *["right"] * (len(headers) - 1)])


def _wrapped(name: str) -> str:
    return name.replace("_", "\n", 1).replace("_", " ")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _range(interval: "Interval | None") -> str:
    return "" if interval is None else f"{interval[0]:.2f} to {interval[1]:.2f}"
