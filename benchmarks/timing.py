"""A fair race: the rivals take turns, so that a slow moment of the machine falls on all of them."""

import statistics
import time
from collections.abc import Callable, Mapping


def race(rivals: Mapping[str, Callable[[], object]], rounds: int = 15, rest: float = 0.0) -> dict[str, float]:
    """Print and return each rival's median milliseconds, after two rounds of warm-up. The first is the yardstick.

    `rest` seconds between turns let one rival's idle threads fall asleep before the next begins.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(2 + rounds):
        for name, work in rivals.items():
            time.sleep(rest)
            began = time.perf_counter()
            work()
            times[name].append(1000 * (time.perf_counter() - began))
    medians = {name: statistics.median(each[2:]) for name, each in times.items()}
    yardstick = next(iter(medians.values()))
    for name, median in medians.items():
        print(
            f"  {name:<44}{median:9.2f} ms   time ×{median / yardstick:.2f}   speed ×{yardstick / median:.2f}",
            flush=True,
        )
    return medians
