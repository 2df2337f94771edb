"""Which code and libraries are running."""

import hashlib
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import raycipe_models
from raycipe_models.catalog import task_files

_LIBRARIES = ("raycipe", "torch", "ray", "transformers", "peft", "pyarrow", "numpy", "nltk", "optuna")


def source_roots() -> list[Path]:
    """The folders of the two packages."""
    return [Path(__file__).parents[1], Path(raycipe_models.__file__).parent]


def task_versions(task: str | None) -> dict[str, str]:
    """Of a task that comes from a file."""
    file = task_files().get(task or "")
    return {"task_file": str(file), "task_sha256": file.sha256} if file else {}


@cache
def code_versions() -> dict[str, str]:
    """`source_sha256` tells code apart even where git cannot: in a wheel, an upload or an edited checkout."""
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    roots = source_roots()
    source = b"".join(file.read_bytes() for root in roots for file in sorted(root.rglob("*.py")))
    versions["source_sha256"] = hashlib.sha256(source).hexdigest()
    checkout = roots[0].parents[1]
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            describe = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
            versions["git"] = subprocess.run(
                describe, cwd=checkout, capture_output=True, text=True, check=True
            ).stdout.strip()
    return versions
