class UserError(Exception):
    """A problem the user can fix. The message names the cause and the fix; no traceback is shown."""
