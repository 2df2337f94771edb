import argparse

from raycipe.benchmarks.config import CASES, LONG_CASES, BenchmarkConfig, BenchmarkResult, Case
from raycipe.cli.output import Output
from raycipe.utils.terminal import as_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--case",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help=f"{', '.join(CASES)} (default: all but {', '.join(LONG_CASES)})",
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: cuda if there is one)")
    parser.add_argument("--batch-size", type=int, metavar="N", help="default: the preset's")
    parser.add_argument("--preset", help="default: paper, or small for a language model")
    parser.add_argument("--threads", type=int, metavar="N", help="of each process (default 1)")
    parser.add_argument("--repeats", type=int, metavar="N", help="timed rounds (default 3)")
    parser.add_argument("--workers", type=int, metavar="N", help="what scaling compares with one worker (default 2)")
    parser.add_argument("--recipes", type=int, metavar="N", help="the size of a platform case's data")
    parser.add_argument(
        "--frame-encoder",
        "--encoder",
        dest="encoder",
        metavar="NAME",
        help="the frame encoder of infer (default: SigLIP 2)",
    )
    parser.add_argument("--base", metavar="NAME", help="the pretrained model of an lm- case (default: the task's)")
    parser.add_argument("--profile", action="store_true", help="also show where a model case's time goes")


def run(args: argparse.Namespace) -> Output:
    from raycipe.benchmarks.run import benchmark

    given = {key: value for key in BenchmarkConfig.model_fields if (value := getattr(args, key)) is not None}
    result = benchmark(args.case, args.store, **given)
    return Output(result.model_dump(mode="json"), _text(result))


def _text(result: BenchmarkResult) -> str:
    hardware = result.hardware
    machine = f"{hardware.cpu}, {hardware.cores} cores, {hardware.threads} thread(s), {hardware.gpu or 'no GPU'}"
    details = [
        f"{case.name}: " + ", ".join(f"{key.replace('_', ' ')} {_figure(value)}" for key, value in case.details.items())
        for case in result.cases
    ]
    return "\n".join(
        [f"{machine}, PyTorch {hardware.torch}", "", as_table(list(map(_row, result.cases))), "", *details]
    )


def _row(case: Case) -> dict[str, str | None]:
    return {
        "case": case.name,
        "precision": case.precision,
        "speed": f"{_figure(case.speed)} {case.unit}",
        "baseline": f"{case.baseline} ({_figure(case.baseline_speed)})",
        "ratio": _figure(case.ratio),
        "spread": " to ".join(map(_figure, case.spread)),
    }


def _figure(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"
