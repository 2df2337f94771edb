from raycipe_models.errors import UserError

__all__ = ["Diverged", "Superseded", "UserError", "user_error_in"]


class Diverged(UserError):
    """Training reached a loss or weight that is not finite."""


class Superseded(UserError):
    """A newer job has taken over this run."""


def user_error_in(error: BaseException | None) -> UserError | None:
    """The innermost one, if any: Ray wraps an exception once for each process that it crosses."""
    found = None
    while error is not None:
        found = error if isinstance(error, UserError) else found
        wrapped = getattr(error, "cause", None) or getattr(error, "_base_exc", None)
        error = wrapped or error.__cause__ or error.__context__
    return found
