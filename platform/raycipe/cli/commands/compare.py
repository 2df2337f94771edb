import argparse
from typing import TYPE_CHECKING

from raycipe.cli.commands.evaluate import add_generation_arguments, generation_of
from raycipe.cli.output import Output
from raycipe.cli.scores import add_scoring_arguments, difference_cells, scoring_of, table
from raycipe.evaluation.metric_names import HEADLINE_METRICS

if TYPE_CHECKING:
    from raycipe.evaluation.compare import GroupScores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("groups", nargs="+", metavar="GROUP", help="a name trained with --seeds, or LABEL=REF,REF; the baseline first")
    add("--data", help="a dataset's name or URI, or source files (default: the dataset that they were trained on)")
    add("--split", default="test", help="train, val or test (default: test)")
    add_generation_arguments(parser)
    add_scoring_arguments(parser)


def run(args: argparse.Namespace) -> Output:
    from raycipe.evaluation.compare import compare

    generation, scoring = generation_of(args), scoring_of(args)
    result = compare(args.groups, args.data, split=args.split, generation=generation, scoring=scoring, store=args.store)
    groups = result.groups
    names = list(dict.fromkeys(name for group in groups for name in group.mean))
    names = [name for name in names if name.removeprefix("oracle_") in HEADLINE_METRICS] or names
    rows = [["seeds", *(str(len(group.models)) for group in groups)]]
    rows += [[name, *(_mean(group, name) for group in groups)] for name in names]
    blocks = [
        f"{result.dataset}: {result.protocol} protocol, split {result.split}, {result.videos:,} records",
        table(["mean ± deviation", *(group.name for group in groups)], rows),
    ]
    for group in groups[1:]:
        rows = [[name, *difference_cells(group.differences[name])] for name in names if name in group.differences]
        blocks.append(table([f"{group.name} minus {groups[0].name}", "difference", "95% interval", "p"], rows))
    return Output(result.model_dump(mode="json"), "\n\n".join(filter(None, [*blocks, "\n".join(result.notes)])))


def _mean(group: "GroupScores", name: str) -> str:
    if name not in group.mean:
        return ""
    return f"{group.mean[name]:.2f}" + (f" ± {group.deviation[name]:.2f}" if group.deviation else "")
