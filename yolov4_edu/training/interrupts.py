"""Ctrl-C, and a notebook's stop button, held back until the run can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def ignore_interrupts(worker: int) -> None:
    """For a loader's workers, which get the terminal's Ctrl-C too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def interrupt_calls(stop: Callable[[], None], *, insist: bool = True) -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, so that it cannot land in the middle of an update.

    A second one can, if the user may `insist`.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = []

    def hold(*_: object) -> None:
        pressed.append(True)
        if insist:
            signal.signal(signal.SIGINT, before)
        stop()

    before = signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if pressed:
        raise KeyboardInterrupt
