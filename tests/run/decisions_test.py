"""Which library gets each call, and with which arguments."""

import itertools
import os
import subprocess
import unittest

from harness import DEVICE, FAKES, IDLE, LARGE, LEGACY, PAGEABLE, PER_THREAD, makers, python, run, run_copies

CUDA = "libcudart.so.13"
FORMS = list(itertools.product(["12", "13"], [None, (2 * LARGE, 3 * LARGE)], [None, 0, IDLE], [False, True]))


def every_form(width: int) -> str:
    return (
        f"for caller, pitches, stream, per_thread in {FORMS}:\n"
        f"  assert copy(width={width}, rows=7, pitches=pitches, stream=stream,"
        " per_thread=per_thread, caller=caller) == 0"
    )


class Decisions(unittest.TestCase):
    def expect(self, snippet: str, expected: list[str], *flags: str, **variables: str) -> None:
        with self.subTest(snippet):
            self.assertEqual(makers(run_copies(snippet, *flags, **variables)), expected)

    def test_forwarded_calls_are_the_programs_own(self) -> None:
        for width, flags in [(100, []), (100, ["--summary"]), (LARGE, ["--observe"])]:
            alone = subprocess.check_output(python(every_form(width)), text=True)
            self.assertEqual(len(alone.splitlines()), len(FORMS))
            self.assertEqual(run_copies(every_form(width), *flags).stdout, alone)

    def test_large_pageable_copies_go_to_xferplan_in_their_stream(self) -> None:
        expected = []
        for _, pitches, stream, per_thread in FORMS:
            dst_pitch, src_pitch = pitches or (0, 0)
            named = stream or (PER_THREAD if per_thread else LEGACY)
            expected.append(
                f"xferplan {DEVICE} {dst_pitch} {PAGEABLE} {src_pitch} {LARGE} {7 if pitches else 1} {named}"
            )
        done = run_copies(every_form(LARGE))
        self.assertEqual(done.stdout.splitlines(), expected)
        self.assertEqual(done.stderr, "")
        self.expect(
            "copy(kind=UP); copy(UNTOUCHED, DEVICE, kind=DOWN); copy(width=256 << 10)", ["xferplan"] * 3
        )

    def test_everything_else_is_forwarded(self) -> None:
        for arguments in [
            "width=(256 << 10) - 1",
            "src=PINNED",
            "src=MANAGED",
            "dst=MANAGED",
            "src=DEVICE",
            "dst=PAGEABLE",
            "src=PLANNED_DIRECT",
            "kind=DOWN",
            "kind=77",
            "stream=CAPTURING",
            "stream=DESTROYED",
            "pitches=(LARGE - 1, LARGE)",
            "pitches=(LARGE, 1 << 31)",
            "width=3, rows=1 << 63, pitches=(4, 4)",
        ]:
            self.expect(f"copy({arguments})", [CUDA])

    def test_a_copy_waits_only_where_cudas_would(self) -> None:
        self.expect("copy(width=MIB, stream=BUSY); copy(width=MIB, stream=IDLE)", [CUDA, "xferplan"])
        self.expect(
            "copy(width=3 * MIB, stream=BUSY); copy(PAGEABLE, DEVICE, MIB, stream=BUSY)", ["xferplan"] * 2
        )
        queued = "copy(width=8, stream=BUSY); copy(src=PINNED, stream=BUSY); copy(stream=CAPTURING)"
        self.expect(queued, [CUDA] * 3, "--summary")

    def test_errors_come_from_the_programs_runtime(self) -> None:
        self.expect("assert copy(src=REFUSED) == 0", ["xferplan", CUDA])
        self.expect("assert copy(dst=0) == 1 == copy(dst=0, width=8)", [CUDA] * 2)

    def test_the_threads_capture_mode_is_restored(self) -> None:
        check = "mode = ctypes.c_int(2)\n"
        check += "load('libcuda.so.1').cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))"
        self.expect(f"copy(); {check}; assert mode.value == 0", ["xferplan"])

    def test_all_is_forwarded_if_xferplan_cannot_start(self) -> None:
        done = run_copies("copy(); copy()", FAKE_FAILURE="the profile is damaged")
        self.assertEqual(makers(done), [CUDA] * 2)
        self.assertNotIn("would save nothing", run_copies("copy()", "--observe", FAKE_FAILURE="").stderr)
        self.assertRegex(
            done.stderr, r"\Axferplan: note: xferplan could not start.*the profile is damaged\n\Z"
        )
        said = run_copies("copy()", "--summary", FAKE_FAILURE="the profile is damaged").stderr
        self.assertEqual(said.count("the profile is damaged"), 1)

    def test_the_real_library_is_found_and_gives_way_without_a_gpu(self) -> None:
        done = run(*python("load('libcuda.so.1'); copy()"))
        self.assertEqual(makers(done), [CUDA])
        self.assertIn("cannot use the GPU", done.stderr)

    def test_each_caller_keeps_its_runtime(self) -> None:
        calls = "[copy(width=8, caller=caller) for caller in ['13', '13b', '12', '14'] * 2]"
        self.expect(calls, [f"libcudart.so.{name}" for name in ["13", "13b", "12", "14"] * 2])
        promoted = "load('libcudart.so.13b', os.RTLD_GLOBAL)"
        self.expect(f"{promoted}; copy(width=8); copy(width=8, caller='12')", [f"{CUDA}b", "libcudart.so.12"])
        self.expect("copy(caller='14')", ["libcudart.so.14"])

    def test_a_caller_that_knows_no_runtime_gets_one_of_its_version(self) -> None:
        snippet = """
load('caller.12')
address = load('caller.13').address_of_memcpy
address.restype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 4)
assert address()(DEVICE, PAGEABLE, 8, UP) == 0"""
        self.expect(snippet, [CUDA])

    def test_a_program_that_looks_for_cuda_finds_none(self) -> None:
        self.expect("assert not hasattr(ctypes.CDLL(None), 'cudaMemcpy')", [])

    def test_a_wrapper_of_the_runtime_still_gets_its_calls(self) -> None:
        self.expect(
            "copy(width=8); copy(width=8, stream=0)", ["wrapper", CUDA], LD_PRELOAD=str(FAKES / "wrapper")
        )
        self.expect("load('wrapper', os.RTLD_GLOBAL); copy(width=8)", ["wrapper"])

    def test_only_a_child_forked_after_the_start_goes_without(self) -> None:
        in_child = "os.wait() if os.fork() else os._exit(copy())"
        self.expect(f"{in_child}; copy(); {in_child}; copy()", ["xferplan", "xferplan", CUDA, "xferplan"])

    def test_the_mode_outlasts_the_environment(self) -> None:
        self.expect("os.environ.clear(); copy()", ["xferplan"])
        child = "del os.environ['XFERPLAN_RUN']; subprocess.run(python('load_system(); copy()'))"
        self.expect(child, [CUDA], "--observe")

    def test_the_library_needs_only_the_c_library(self) -> None:
        dynamic = subprocess.check_output(["readelf", "--dynamic", os.environ["PRELOAD"]], text=True)
        for needed in (line for line in dynamic.splitlines() if "NEEDED" in line):
            self.assertRegex(needed, r"\[(ld-linux|lib(c|dl|pthread)\.so)")
