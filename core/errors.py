"""The one kind of error that users are meant to see."""


class InputError(ValueError):
    """Something the user can mend. The message names the cause and is shown with no traceback."""
