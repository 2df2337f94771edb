"""Running the product as a user does, in a process of its own."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from tests.support.real_data import ROOT


def wait_for(condition, what, seconds=300, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


@contextmanager
def job_until_killed(script, *arguments):
    """Start a job with a Ray of its own. On leaving, `kill -9` it and then everything it had started."""
    command = [sys.executable, str(ROOT / "jobs" / script), *map(str, arguments)]
    job = subprocess.Popen(command, env=os.environ | {"RAY_ADDRESS": "local"})
    try:
        yield job
    finally:
        kill_tree(job.pid)
        job.wait()


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def while_alive(job, condition):
    def checked():
        assert job.poll() is None, "the job ended before it could be killed"
        return condition()

    return wait_for(checked, "the moment to kill the job")
