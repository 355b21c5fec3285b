"""Times a PyTorch script alone and under `xferplan run`.

Usage: python3 benchmarks/python/unchanged_pytorch.py build/bin/xferplan [FLAG...]
"""

import json
import subprocess
import sys

# It knows nothing of xferplan. A result is freed outside the timing.
SCRIPT = """
import json, statistics, time, torch

def median_seconds(action):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = action()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times)

rates = {}
for mib in (256, 1024):
    host = torch.arange(mib << 18, dtype=torch.int32)
    gpu = host.cuda()
    assert torch.equal(gpu, torch.arange(mib << 18, dtype=torch.int32, device="cuda"))
    assert torch.equal(gpu.cpu(), host)
    rates[f".cuda() {mib} MiB"] = host.nbytes / median_seconds(host.cuda)
    rates[f".cpu() {mib} MiB"] = host.nbytes / median_seconds(gpu.cpu)
print(json.dumps(rates))
"""


def rates(*launcher: str) -> dict[str, float]:
    return dict(json.loads(subprocess.check_output([*launcher, sys.executable, "-c", SCRIPT])))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    alone = rates()
    preloaded = rates(sys.argv[1], "run", *sys.argv[2:], "--")
    print(f"{'GB/s':18}{'alone':>8}{'xferplan run':>14}{'gain':>8}")
    for case, rate in alone.items():
        print(f"{case:18}{rate / 1e9:8.1f}{preloaded[case] / 1e9:14.1f}{preloaded[case] / rate:7.1f}x")


if __name__ == "__main__":
    main()
