"""Commands run in this process."""

import json

from raycipe.cli.main import main


def run(capsys, *words, code=0):
    """What the command printed."""
    capsys.readouterr()
    returned = main([str(word) for word in words])
    printed = capsys.readouterr()
    assert returned == code, printed.err
    return printed


def run_json(capsys, *words):
    return json.loads(run(capsys, *words, "--json").out)
