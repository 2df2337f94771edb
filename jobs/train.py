"""The same as `raycipe train`, as a script for `ray job submit`."""

from _launch import run

if __name__ == "__main__":
    run("train")
