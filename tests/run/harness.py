"""Runs Python snippets under `xferplan run`, and gives them fake libraries to call."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

PROGRAM = os.environ["PROGRAM"]
FAKES = Path(os.environ["FAKES"])
MIB = 1 << 20
LARGE = 32 * MIB

# The numbers of fake_system.cpp.
PAGEABLE, PINNED, DEVICE, MANAGED, UNTOUCHED, REFUSED, PLANNED_DIRECT = (
    region << 40 for region in range(1, 8)
)
IDLE, BUSY, CAPTURING, DESTROYED = 16, 32, 48, 64
# CUDA's.
LEGACY, PER_THREAD = 1, 2
UP, DOWN, DEFAULT = 1, 2, 4


def load(name: str, mode: int = os.RTLD_LOCAL) -> ctypes.CDLL:
    return ctypes.CDLL(str(FAKES / name), mode)


def load_system() -> None:
    """Once they are loaded, the preloaded library gets these by their sonames."""
    load("libcuda.so.1")
    load("planner")


def copy(
    dst: int = DEVICE,
    src: int = PAGEABLE,
    width: int = LARGE,
    *,
    rows: int = 1,
    pitches: tuple[int, int] | None = None,
    stream: int | None = None,
    kind: int = DEFAULT,
    per_thread: bool = False,
    caller: str = "13",
) -> int:
    """Pitches choose a 2-D form, and a stream an asynchronous one."""
    dst_pitch, src_pitch = pitches or (0, 0)
    form = (pitches is not None, stream is not None, per_thread)
    arguments = (*form, dst, dst_pitch, src, src_pitch, width, rows, kind, stream or 0)
    return int(load(f"caller.{caller}").call(*map(ctypes.c_size_t, arguments)))


def python(snippet: str) -> list[str]:
    return [sys.executable, "-BSuc", f"from harness import *\n{snippet}"]


def run(*words: str, program: str = PROGRAM, **options: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [program, "run", *words], capture_output=True, text=True, timeout=60, check=False, **options
    )


def run_copies(snippet: str, *flags: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Raises unless the snippet succeeds."""
    done = run(*flags, "--", *python(f"load_system()\n{snippet}"), env={**os.environ, **variables})
    if done.returncode != 0:
        raise AssertionError(done)
    return done


def makers(done: subprocess.CompletedProcess[str]) -> list[str]:
    """Who was called, in order."""
    return [line.split()[0] for line in done.stdout.splitlines()]
