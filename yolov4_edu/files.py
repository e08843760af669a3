"""Writing a file so that a crash or a full disk never leaves half of it."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]
ASSETS = Path(__file__).parent / "assets"


def write_whole(path: PathLike, content: bytes) -> None:
    """Write under a temporary name, then rename: `path` holds either its old content or all of the new."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.part")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
