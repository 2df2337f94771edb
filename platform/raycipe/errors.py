import signal

from raycipe_models.errors import UserError

__all__ = ["Diverged", "Superseded", "Terminated", "UserError", "WorkersDied", "user_error_in"]


class Diverged(UserError):
    """Training reached a loss or weight that is not finite."""


class Superseded(UserError):
    """A newer job has taken over this run."""


class WorkersDied(UserError):
    """Workers failed again and again, with no progress in between."""


class Terminated(SystemExit):
    """The job has saved its work after a SIGTERM. It ends with the signal's usual exit code."""

    def __init__(self, code: int = 128 + signal.SIGTERM) -> None:
        super().__init__(code)


def user_error_in(error: BaseException | None) -> UserError | None:
    """The innermost one, if any: Ray wraps an exception once for each process that it crosses."""
    found = None
    while error is not None:
        found = error if isinstance(error, UserError) else found
        wrapped = getattr(error, "cause", None) or getattr(error, "_base_exc", None)
        error = wrapped or error.__cause__ or error.__context__
    return found
