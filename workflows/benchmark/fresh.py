"""What runs in a fresh process: `python -m workflows.benchmark.fresh MODULE FUNCTION ARGUMENTS_AS_JSON`."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from numba.core.event import install_recorder

REPEATS, LONG_SECONDS = 5, 5


def timed(
    work: Callable[[], Any], enough: float = 1, clock: Callable[[], float] = time.process_time
) -> tuple[float, Any]:
    """The median seconds of a few warm calls, or of those that add up to `enough`, and the last one's result.

    The first call does not count if it compiled code. Nor does it if it loaded some, unless it was long.
    """

    def once() -> tuple[float, Any]:
        start = clock()
        result = work()
        return clock() - start, result

    with install_recorder("numba:compile") as compiled, install_recorder("numba:compiler_lock") as loaded:
        first, result = once()
    times = [] if compiled.buffer or (loaded.buffer and first < LONG_SECONDS) else [first]
    while not times or (len(times) < REPEATS and sum(times) < enough):
        del result  # or two results would be in memory at once
        seconds, result = once()
        times.append(seconds)
    return statistics.median(times), result


if __name__ == "__main__":
    module, function, arguments = sys.argv[1:]
    print(json.dumps(getattr(import_module(module), function)(*json.loads(arguments))))
