"""The one exception for mistakes in what a user hands over."""


class InputError(ValueError):
    """A file, folder or setting is wrong. The message names it and the cause; the command line prints it as it is."""


def require(condition: bool, message: str) -> None:
    """Raise `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def describe(error: Exception) -> str:
    """An `InputError` or an `OSError` in one line that names the file."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
