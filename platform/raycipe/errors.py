import signal

from raycipe_models.errors import UserError

__all__ = ["Damaged", "Diverged", "Superseded", "Terminated", "UserError", "WorkersDied", "WorkersLost"]


class Damaged(UserError):
    """A stored file is not as it was written."""


class Diverged(UserError):
    """Training reached a loss or weight that is not finite."""


class Superseded(UserError):
    """A newer job has taken over this run."""


class WorkersDied(UserError):
    """Workers failed again and again, with no progress in between."""


class WorkersLost(Exception):
    """The workers failed in a way that new ones may not."""


class Terminated(SystemExit):
    """The job has saved its work after a SIGTERM. It ends with the signal's usual exit code."""

    def __init__(self, code: int = 128 + signal.SIGTERM) -> None:
        super().__init__(code)
