import argparse

from raycipe.cli.output import Output
from raycipe.cli.training import (
    add_training_arguments,
    next_command,
    overrides_of,
    report,
    suggest_evaluation,
    task_argument,
    train_on_seeds,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_training_arguments(parser)
    parser.add_argument("--task", type=task_argument, help="gepsan (default), or the baseline sener-yao")


def run(args: argparse.Namespace) -> Output:
    from raycipe.data.sample.generator import SAMPLE_PROMPT
    from raycipe.serving.model import load
    from raycipe.training.config import RunConfig
    from raycipe.training.train import pretrain

    config = RunConfig.load(args.config, ({"task": args.task} if args.task else {}) | overrides_of(args))
    if args.seeds:
        return train_on_seeds(config, args)
    result = pretrain(config, args.store)
    if config.model.streams != ("text",):
        return report(result, suggest_evaluation(args, result))
    ingredients, steps = SAMPLE_PROMPT.ingredients, SAMPLE_PROMPT.steps
    closing = []
    if result.synthetic and not args.json:
        candidates = dict.fromkeys(load(result.model, args.store).predict(ingredients, steps)[:3])
        closing += [
            f'With {", ".join(ingredients)}, after "{" ".join(steps)}", this model of synthetic recipes proposes:'
        ]
        closing += [*(f"  {candidate}" for candidate in candidates), ""]
    flags = ["--model", result.model, "--ingredients", ", ".join(ingredients)]
    flags += [word for step in steps for word in ("--step", step)]
    return report(result, [*closing, "Try next:", "  " + next_command(args, "predict", *flags, "-k", "5")])
