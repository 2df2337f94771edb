"""The same as `raycipe benchmark`, as a script for `ray job submit`."""

from raycipe.cli.main import run

if __name__ == "__main__":
    run("benchmark")
