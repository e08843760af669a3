"""Fonts for class names. Matplotlib's own has no Chinese, Japanese or Korean, so one of the system's fills in."""

from functools import cache
from pathlib import Path

from matplotlib import font_manager
from PIL import ImageFont

USUAL = "DejaVu Sans"
# How the file names begin, best first: Linux, then Windows, then macOS.
CJK_FILES = (
    "notosanscjk-regular", "notosanscjksc-regular", "notosanssc", "sourcehansans", "wqy", "msyh.", "simhei", "simsun",
    "pingfang", "hiragino sans gb", "stheiti", "arial unicode",
)  # fmt: skip


@cache
def cjk_file() -> str | None:
    """The system's font for Chinese, if it has one. Matplotlib's own list would miss one that was installed lately."""
    files = sorted(font_manager.findSystemFonts())
    return next((file for start in CJK_FILES for file in files if Path(file).name.lower().startswith(start)), None)


@cache
def _cjk_face() -> tuple[str, int, str] | None:
    """Its file, and the index and name of the face to use. A collection has one for each region's letter forms."""
    if (file := cjk_file()) is None:
        return None
    names: list[str] = []
    while True:
        try:
            names.append(ImageFont.truetype(file, index=len(names)).getname()[0] or "")
        except OSError:
            break
    index = next((index for index, name in enumerate(names) if name.endswith(" SC")), 0)
    return file, index, names[index]


def _is_usual(text: str) -> bool:
    return text.isascii() or all(
        map(font_manager.get_font(font_manager.findfont(USUAL)).get_char_index, map(ord, text))
    )


@cache
def cjk_families() -> list[str]:
    """The names by which matplotlib knows that font."""
    if (face := _cjk_face()) is None:
        return []
    font_manager.fontManager.addfont(face[0])
    known = [font.name for font in font_manager.fontManager.ttflist if font.fname == face[0]]
    return [face[2] if face[2] in known else known[0]]  # before 3.11, matplotlib reads only a collection's first face


def families(text: str, first: str = USUAL) -> list[str]:
    """The families in which matplotlib should look for the letters of `text`."""
    return [first] if _is_usual(text) else [first, *cjk_families()]


@cache
def _pillow_font(usual: bool, size: int) -> ImageFont.FreeTypeFont:
    file, index, _ = (None if usual else _cjk_face()) or (str(font_manager.findfont(USUAL)), 0, USUAL)
    return ImageFont.truetype(file, size, index)


def pillow_font(text: str, size: int) -> ImageFont.FreeTypeFont:
    """A font that has the letters of `text`, for Pillow."""
    return _pillow_font(_is_usual(text), size)
