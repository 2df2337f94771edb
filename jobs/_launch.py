"""Runs the Raycipe that lies beside these scripts, which under `--working-dir` is not the installed one."""

import sys
from pathlib import Path
from typing import NoReturn


def run(command: str) -> NoReturn:
    checkout = Path(__file__).resolve().parents[1]
    sys.path[:0] = [str(checkout / root) for root in ("platform", "models")]
    from raycipe.cli import main

    main.run(command)
