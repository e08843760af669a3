"""Write and label the package's pictures: `python -m tools.pictures [ROOT]`, or `make pictures`.

ROOT is where Debian's packages `darknet` and `opencv-doc` are installed or unpacked. DETR's answers are kept in
build/pictures/, so a change to `corrections.json` takes only seconds.
"""

import sys
from pathlib import Path

from tools.pictures import labels, sources

ANSWERS = Path("build/pictures")


def main(root: str = "/") -> None:
    frames = sources.read_frames(Path(root))
    labels.label_photographs(sources.write_photographs(Path(root), frames), ANSWERS)
    for split in sources.IN_VIDEO:
        sources.write_video(split, frames)
    labels.label_street(frames, ANSWERS)


if __name__ == "__main__":
    main(*sys.argv[1:])
