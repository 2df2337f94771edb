import argparse
import dataclasses

from raycipe.cli.output import Output
from raycipe.utils.terminal import as_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only list what would be removed")
    parser.add_argument(
        "--older-than",
        type=float,
        default=24,
        metavar="HOURS",
        help="spare anything touched since (default 24)",
    )


def run(args: argparse.Namespace) -> Output:
    from raycipe.cleanup import clean

    leftovers = clean(args.store, dry_run=args.dry_run, older_than_hours=args.older_than)
    rows = [dataclasses.asdict(leftover) for leftover in leftovers]
    size = sum(leftover.bytes for leftover in leftovers)
    total = f"{'Would remove' if args.dry_run else 'Removed'} {len(rows)} item(s), {size / 1e6:,.1f} MB"
    return Output({"dry_run": args.dry_run, "removed": rows, "bytes": size}, f"{as_table(rows)}\n{total}".strip())
