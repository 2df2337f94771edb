import argparse
from dataclasses import asdict

from raycipe.cli.output import Output, as_clock

_SHOWN_CHARACTERS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the --out of raycipe infer")
    parser.add_argument("query", metavar="QUERY", help='such as "chop the cucumber"')
    parser.add_argument("-k", type=int, default=10, metavar="N", help="how many steps to list (default: 10)")


def run(args: argparse.Namespace) -> Output:
    from raycipe.inference.search import search

    hits = search(args.out, args.query, args.k)
    lines = [
        f"{hit.score:5.2f}  {_printable(hit.name)}  {as_clock(hit.start)} to {as_clock(hit.end)}  "
        + _printable(hit.caption or hit.transcript or "")[:_SHOWN_CHARACTERS]
        for hit in hits
    ]
    return Output({"hits": list(map(asdict, hits))}, "\n".join(map(str.rstrip, lines)) or "No step fits")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
