import argparse
import dataclasses

from raycipe.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workers", type=int, default=1, metavar="N", help="check that so many fit (default 1); 0 starts no Ray")
    add("--gpus-per-worker", type=float, metavar="F", help="0 to 1 (default: 1 if the cluster has or can get GPUs)")
    add("--cpus-per-worker", type=float, default=1, metavar="F", help="default 1")
    add(
        "--wait-minutes",
        type=float,
        default=0,
        metavar="M",
        help="first wait so long for the workers to come up",
    )


def run(args: argparse.Namespace) -> Output:
    from raycipe.cluster.doctor import doctor

    request = {"gpus_per_worker": args.gpus_per_worker, "cpus_per_worker": args.cpus_per_worker}
    findings = doctor(args.store, workers=args.workers, wait_minutes=args.wait_minutes, **request)
    is_ok = all(finding.status != "failed" for finding in findings)
    return Output(
        {"ok": is_ok, "checks": [dataclasses.asdict(finding) for finding in findings]},
        "\n".join(f"{finding.status:8} {finding.check:19} {finding.detail}" for finding in findings),
        code=0 if is_ok else 2,
    )
