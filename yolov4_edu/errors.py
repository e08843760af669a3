"""The one exception for mistakes in what a user hands over."""


class InputError(ValueError):
    """A file, folder or setting is wrong. The message names it and the cause; the command line prints it as it is."""


def require(condition: bool, message: str) -> None:
    """Raise `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)
