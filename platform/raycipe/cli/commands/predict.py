import argparse

from raycipe.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="REF", help="gepsan:3, gepsan@best or an exported folder")
    parser.add_argument("--ingredients", default="", metavar="LIST", help="separated by commas")
    parser.add_argument(
        "--step", action="append", default=[], metavar="TEXT", help="a step done so far; repeat in order"
    )
    parser.add_argument("-k", type=int, default=5, help="how many candidates (default 5)")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> Output:
    from raycipe.registry.model import load

    model = load(args.model, args.store)
    candidates = model.predict(args.ingredients.split(","), args.step, args.k, args.seed)
    lines = [f"{number}. {candidate}" for number, candidate in enumerate(candidates, 1)]
    if len(set(candidates)) < len(candidates):
        lines.append(f"(the model offers only {len(set(candidates))} different)")
    if model.synthetic:
        lines.append(f"({model.ref} was trained on synthetic recipes)")
    return Output({"model": model.ref, "candidates": candidates, "synthetic": model.synthetic}, "\n".join(lines))
