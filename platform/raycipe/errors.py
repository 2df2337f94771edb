from raycipe_models.errors import UserError

__all__ = ["Diverged", "Superseded", "UserError"]


class Diverged(UserError):
    """Training reached a loss or weight that is not finite."""


class Superseded(UserError):
    """A newer job has taken over this run."""
