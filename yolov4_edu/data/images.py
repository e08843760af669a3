"""Reading pictures. Everywhere in the package, an image is an (H, W, 3) uint8 array in RGB order."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from yolov4_edu.errors import InputError, require
from yolov4_edu.files import PathLike
from yolov4_edu.sizes import Size

MAX_PIXELS = 80_000_000
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".jfif"}


def size_of(image: np.ndarray) -> Size:
    """An image's width and height."""
    return Size(image.shape[1], image.shape[0])


def _refuse_huge(content: bytes, name: object) -> None:
    """Read only the header, since a small file can unpack to gigabytes."""
    too_large = f"{name} has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with Image.open(io.BytesIO(content)) as picture:
            require(picture.width * picture.height <= MAX_PIXELS, too_large)
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except OSError:
        raise InputError(f"{name} is not an image, or is damaged") from None


def _decode(content: bytes, name: object) -> np.ndarray:
    flags = cv2.IMREAD_COLOR_RGB  # OpenCV's own order is BGR
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if image is None:
        raise InputError(f"{name} is not an image, or is damaged")
    return image


def decode_image(content: bytes, name: object = "the upload") -> np.ndarray:
    """A picture file's bytes as an upright RGB image, whether it is grey, palette, alpha, CMYK or 16-bit."""
    _refuse_huge(content, name)
    return _decode(content, name)


def read_image(path: PathLike) -> np.ndarray:
    """A picture file as an upright RGB image."""
    return decode_image(Path(path).read_bytes(), path)


def reread_image(path: Path) -> np.ndarray:
    """A file that `read_image` has accepted before. Training reads it hundreds of times, and need not ask its size."""
    return _decode(path.read_bytes(), path)
