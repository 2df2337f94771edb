import argparse

from raycipe.cli.output import Output
from raycipe.cli.scores import add_scoring_arguments, result_output, scoring_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="REF", help="such as gepsan:3, gepsan@best, a run, an export or hf:NAME")
    add("--data", help="a dataset's name or URI, or source files (default: the built-in sample)")
    add("--split", default="test", help="train, val or test (default: test)")
    add("--against", metavar="REF", help="another model, for a paired comparison")
    add("--name", help="to keep the predictions and the result under (default: a fresh one)")
    add("--known-references", action="store_true", help="write the references in the model's vocabulary")
    add = parser.add_argument_group("generation").add_argument
    add("--stream", nargs="+", action="extend", metavar="S", help="read in place of the model's own streams")
    add("-k", "--samples", type=int, metavar="K", help="candidates a step (default: 5 if the model samples)")
    add("--beam", type=int, metavar="N", help="the width of a beam search (default: as in the model's validation)")
    add("--shuffle-ingredients", action="store_true", help="so that their order does not give the steps away")
    add("--no-ingredients", action="store_true", help="withhold the ingredient lists from the model")
    add("--prompt", metavar="TEXT", help="for an hf: model; it may hold {speech} and {ingredients}, among others")
    add("--ranked", action="store_true", help="score the candidates of `predict`, and its first as the single one")
    add("--observed", action="store_true", help="score GEPSAN's captions of the steps that it is shown")
    add("--other-video", action="store_true", help="a control: give each step the features of a record of another dish")
    add("--bfloat16", action="store_true", help="generate faster where the hardware has it; near ties may flip")
    add("--approximate", action="store_true", help="generate faster: GEPSAN shortlists words, and SVPC skips frames")
    add("--batch-size", type=int, default=16, metavar="N", help="records at a time (default: 16)")
    add("--workers", type=int, metavar="N", help="default: one a GPU, else one a core; 0 runs without Ray")
    add("--gpus-per-worker", type=float, metavar="F", help="default: 1 if there are GPUs")
    add_scoring_arguments(parser)


def run(args: argparse.Namespace) -> Output:
    from raycipe.evaluation.evaluate import Generation, evaluate

    result = evaluate(
        args.model,
        args.data,
        split=args.split,
        against=args.against,
        known_references=args.known_references,
        name=args.name,
        generation=Generation(
            samples=args.samples,
            beam=args.beam,
            streams=args.stream or (),
            shuffle_ingredients=args.shuffle_ingredients,
            batch_size=args.batch_size,
            workers=args.workers,
            gpus_per_worker=args.gpus_per_worker,
            ranked=args.ranked,
            observed=args.observed,
            other_video=args.other_video,
            bfloat16=args.bfloat16,
            approximate=args.approximate,
            no_ingredients=args.no_ingredients,
            prompt=args.prompt,
        ),
        scoring=scoring_of(args),
        store=args.store,
    )
    return result_output(result, f"{result.model} on {result.dataset}", [f"Predictions: {result.predictions}"])
