"""Commands with actions of their own, such as `models list`."""

import argparse
from collections.abc import Callable

from raycipe.cli.main import add_common_arguments
from raycipe.cli.output import Output

Action = Callable[[argparse.Namespace], Output]


def action_adder(parser: argparse.ArgumentParser) -> Callable[[str, Action, str], argparse.ArgumentParser]:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: Action, purpose: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=purpose, description=purpose)
        add_common_arguments(added)
        added.set_defaults(action=action)
        return added

    return add
