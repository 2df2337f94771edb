"""Every name, argument and flag that the release offered is still there. The release itself says what those are."""

import json
import os
import subprocess
import sys

from tests.support.public_surface import surface
from tests.support.real_data import ROOT
from tests.support.releases import unpack

RELEASE = "b7f821d"
_STARRED = ("VAR_POSITIONAL", "VAR_KEYWORD")


def takes_every_old_call(before, now):
    by_place = [[name for name, kind, _ in each if kind.startswith("POSITIONAL")] for each in (before, now)]
    needed = [{name for name, kind, is_needed in each if is_needed and kind not in _STARRED} for each in (before, now)]
    keeps_names = {name for name, *_ in before} <= {name for name, *_ in now}
    return keeps_names and by_place[1][: len(by_place[0])] == by_place[0] and needed[1] <= needed[0]


def test_programs_written_against_the_release_still_bind(tmp_path):
    unpack(RELEASE, tmp_path)
    path = os.pathsep.join(str(tmp_path / root) for root in ("platform", "models"))
    script = [sys.executable, "-P", ROOT / "tests/support/public_surface.py"]
    released = json.loads(subprocess.check_output(script, env=os.environ | {"PYTHONPATH": path}))
    now = dict(surface())
    assert "doctor --wait-minutes" in now.keys() - released.keys(), "the release itself was read"
    assert not released.keys() - now.keys()
    assert not [name for name, before in released.items() if not takes_every_old_call(before, now[name])]
