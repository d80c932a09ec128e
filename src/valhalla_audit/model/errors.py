"""The errors that reach a user. Each carries the exit code that the command gives for it."""


class ValhallaError(Exception):
    """A failure told in one sentence that names its cause, with the way out in `hint`."""

    exit_code = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class InputError(ValhallaError):
    """Bad usage or input."""


class CannotCheckError(ValhallaError):
    """A check that was asked for could not be made."""

    exit_code = 3
