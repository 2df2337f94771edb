import argparse

from raycipe.cli.output import Output
from raycipe.storage.location import locate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="REF", help="gepsan:3, gepsan@best, a run or an exported folder")
    add("--ingredients", default="", metavar="LIST", help="separated by commas")
    add("--step", action="append", default=[], metavar="TEXT", help="a step done so far; repeat in order")
    add(
        "--picture",
        "--clip",
        dest="step",
        action="append",
        type=locate,
        metavar="FILE",
        help="a step as a picture or a clip",
    )
    add("-k", type=int, default=5, help="how many candidates (default 5)")
    add("--roll", type=int, default=0, metavar="N", help="also carry the recipe on for up to N steps")
    add("--seed", type=int, default=0, metavar="N", help="seeds the candidates (default 0)")
    add("--device", default="cpu", help="cpu (default), cuda or cuda:N")


def run(args: argparse.Namespace) -> Output:
    from raycipe.serving.model import load

    model = load(args.model, args.store, args.device)
    next_steps = model.look_ahead(args.ingredients.split(","), args.step, args.k, args.roll, args.seed)
    distinct = next_steps.candidates or [""]
    seen = [
        (step, text) for step, text in zip(args.step, next_steps.observed, strict=True) if not isinstance(step, str)
    ]
    lines = [f"{file.name} shows: {caption}" for file, caption in seen if caption]
    lines += [f"{number}. {candidate}" for number, candidate in enumerate(distinct, 1)]
    if len(distinct) < args.k:
        lines.append(f"(the model offers only {len(distinct)} different)")
    if next_steps.rollout:
        lines += ["", "Rolled forward:", *(f"  {step}" for step in next_steps.rollout)]
    if model.synthetic:
        lines.append(f"({model.ref} was trained on synthetic recipes)")
    data = {
        "model": model.ref,
        "candidates": [distinct[index % len(distinct)] for index in range(args.k)],
        "observed": next_steps.observed,
        "rollout": next_steps.rollout,
        "synthetic": model.synthetic,
    }
    return Output(data, "\n".join(lines))
