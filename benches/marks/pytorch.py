"""Times a peer in Python as harness.rs times ours. Each of the other scripts runs after this one."""

import math
import statistics
import sys
import time
from collections.abc import Callable

import torch


def synchronize() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def seconds(work: Callable[[], object], samples: int = 9) -> float:
    def repeat(count: int) -> float:
        synchronize()
        started = time.perf_counter()
        for _ in range(count):
            work()
        synchronize()
        return (time.perf_counter() - started) / count

    repeat(1)
    once = repeat(1)
    if once > 1:
        return once
    return statistics.median(repeat(math.ceil(0.01 / once)) for _ in range(samples if once < 0.1 else 3))
