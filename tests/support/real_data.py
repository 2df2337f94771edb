import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("RAYCIPE_TEST_DATA", ROOT.parent / "shared" / "data"))


def real(relative):
    """A path in the public data sets, which are not part of the repository. Skips the test if it is absent."""
    if not (DATA / relative).exists():
        pytest.skip(f"needs {relative} under $RAYCIPE_TEST_DATA or ../shared/data")
    return DATA / relative
