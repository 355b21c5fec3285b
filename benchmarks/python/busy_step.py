"""A step of a CPU matrix product, a small upload and .item(), on PyTorch's default threads.

Run it with OMP_PROC_BIND=true too: its large copy should be as fast.
"""

import statistics
import time
from collections.abc import Callable

import torch

import xferplan


def median_seconds(action: Callable[[], object], runs: int) -> float:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    matrix = torch.rand(512, 512)
    small = torch.rand(1024)
    on_gpu = torch.empty_like(small, device="cuda")

    def step(upload: Callable[[], object]) -> None:
        torch.mm(matrix, matrix)
        upload()
        on_gpu[0].item()

    ours, theirs = [], []
    for _ in range(5):
        ours.append(median_seconds(lambda: step(lambda: xferplan.copy_async(on_gpu, small)), 100))
        theirs.append(median_seconds(lambda: step(lambda: on_gpu.copy_(small, non_blocking=True)), 100))
    for name, medians in (("xferplan", ours), ("PyTorch", theirs)):
        print(f"a step with {name}: {statistics.median(medians) * 1e6:.0f} us")

    large = torch.rand(1 << 27)
    large_on_gpu = torch.empty_like(large, device="cuda")
    seconds = median_seconds(lambda: xferplan.copy(large_on_gpu, large), 9)
    print(f"512 MiB up: {large.nbytes / seconds / 1e9:.1f} GB/s")


if __name__ == "__main__":
    main()
