"""Checks that includes run one way: a folder may include only itself and those listed before it."""

import re
import subprocess
import sys
from pathlib import Path

LAYERS = """
    include base
    planner/shape planner/profile planner/cost planner/routes planner/select planner/pipeline
    engine/device engine/host engine/profiles engine/staging engine/copies engine/adapt engine/exec engine/api
    calibrate/fixture calibrate/experiments calibrate/fit calibrate/verify
    cli/common cli/calibrate cli/show cli/plan cli/bench cli/verify cli/doctor cli/report cli/run cli
    bindings
""".split()  # noqa: SIM905

# The bindings are users of the library like any other.
VISIBLE_TO_BINDINGS = {"include", "base", "bindings"}
# `xferplan run` reads the counters that the preloaded library writes.
SHARED_WITH_CLI = "bindings/preload/tally.hpp"
DEVICE_HEADER = re.compile(r"(cuda|nvtx|CL/)")


def layer_of(path: str) -> str | None:
    return next((layer for layer in LAYERS if path.startswith(layer + "/")), None)


def complaint(path: str, layer: str, header: str, is_own: bool) -> str | None:
    if not is_own:
        may_see_device = re.match(r"engine/device/\w+/|bindings/", path)
        return "only a back end may" if DEVICE_HEADER.match(header) and not may_see_device else None
    target = layer_of(header)
    if target is None:
        return "it is in no layer"
    if layer == "bindings" and target not in VISIBLE_TO_BINDINGS:
        return "bindings see only include and base"
    if LAYERS.index(target) > LAYERS.index(layer) and header != SHARED_WITH_CLI:
        return f"{target} comes after {layer}"
    return None


def main() -> int:
    roots = sorted({layer.partition("/")[0] for layer in LAYERS})
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *roots]
    faults = []
    for path in subprocess.check_output(listing, text=True).splitlines():
        if not path.endswith((".cpp", ".hpp", ".h", ".cu")):
            continue
        if (layer := layer_of(path)) is None:
            faults.append(f"{path}: it is in no layer; move it into a folder that {__file__} lists")
            continue
        for mark, header in re.findall(r'^#include ([<"])(.*)[>"]', Path(path).read_text(), re.MULTILINE):
            if reason := complaint(path, layer, header, mark == '"'):
                faults.append(f"{path}: includes {header}, but {reason}")
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
