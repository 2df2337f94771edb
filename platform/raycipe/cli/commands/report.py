import argparse

from raycipe.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME", help="runs, groups of seeds or models; or a sweep, or `infer`'s --out")
    add("--out", default="report.html", metavar="FILE", help=".html, or .md, .csv or .tex for the tables alone")
    add("--data", help="evaluate the models on this dataset, unless that is stored already")
    add("--split", help="of --data (default: test)")
    add("--no-meteor", action="store_true", help="leave METEOR out of new evaluations; it is slow and needs Java")
    add("--no-analyses", action="store_true", help="leave out the analyses of SVPC's simulator")
    add(
        "--max-videos",
        "--limit",
        dest="limit",
        type=int,
        metavar="N",
        help="videos to analyse (default: 100), or to list of an archive (50,000)",
    )


def run(args: argparse.Namespace) -> Output:
    from raycipe.reports.report import report

    path = report(
        args.names,
        args.out,
        data=args.data,
        split=args.split,
        meteor=not args.no_meteor,
        analyses=not args.no_analyses,
        limit=args.limit,
        store=args.store,
    )
    return Output({"path": path}, f"Wrote {path}")
