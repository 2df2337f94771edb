import subprocess

import pytest

from tests.support.real_data import ROOT


def unpack(commit, folder):
    """The two source roots of an earlier release, from git."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "platform", "models"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
