"""The same as `raycipe sweep`, as a script for `ray job submit`."""

from raycipe.cli.main import run

if __name__ == "__main__":
    run("sweep")
