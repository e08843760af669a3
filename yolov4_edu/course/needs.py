"""`%%needs NAME ...`: a cell that runs if those downloads are there, and otherwise says in one line how to get them."""

import threading

import ipywidgets as widgets
from IPython.display import display

from yolov4_edu.data import downloads
from yolov4_edu.data.coco_subset import Subset, fetch_subset
from yolov4_edu.errors import InputError

MAGIC = "%%needs"


def wanted(first_line: str) -> list[str]:
    """The downloads that a cell's first line names."""
    words = first_line.split()
    return words[1:] if words[:1] == [MAGIC] else []


def gate(lines: list[str]) -> list[str]:
    """IPython runs every cell through this. With its downloads there, a cell is ordinary code in every way."""
    names = wanted(lines[0]) if lines else []
    if not names:
        return lines
    missing = [name for name in names if name not in downloads.NAMES or not downloads.is_fetched(name)]
    return (
        [f"__import__('yolov4_edu.course.needs').course.needs.offer({missing!r})\n"] if missing else ["\n", *lines[1:]]
    )


def offer(names: list[str]) -> None:
    """Display the line, with a button that does the same as the command."""
    for name in names:
        downloads.path_of(name)  # refuses a misspelt name
    display(Offer(names))


class Offer(widgets.HBox):
    """The line that stands in for a cell whose download is missing."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.text = names, f"This cell needs a download: yolov4-edu fetch {' '.join(names)}"
        self.button, self.status = widgets.Button(description="Download now"), widgets.Label(self.text)
        self.button.on_click(self.begin)
        super().__init__([self.button, self.status])

    def begin(self, _: object = None) -> None:
        """Download in the background, so that the lesson can go on."""
        self.button.disabled = True
        self.thread = threading.Thread(target=self.download, daemon=True)
        self.thread.start()

    def say(self, text: str) -> None:
        """Show what is being fetched."""
        self.status.value = f"{text} …"

    def download(self) -> None:
        """Fetch each file, and report in the line."""
        try:
            for name in self.names:
                if name == downloads.COCO_MINI:
                    fetch_subset(Subset(), say=self.say, progress=False)
                else:
                    downloads.fetch_file(name, say=self.say, progress=False)
            self.status.value = "Done. Run the cell again."
        except (InputError, OSError) as error:
            self.status.value, self.button.disabled = str(error), False

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        return super()._repr_mimebundle_(**options) | {"text/plain": self.text}
