"""Uses the whole Python package of release 0.1. Never edit it: see README.md."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

import xferplan

STORED_PROFILE = Path(__file__).with_name("format1.toml")
GIB = 1 << 30


class WithoutGpu(unittest.TestCase):
    def test_names(self):
        names = {"DeviceArray", "Error", "Plan", "Transfer", "calibrate", "copy", "copy_async"}
        names |= {"copy_from_file", "copy_to_file", "pin", "plan", "to_device", "to_host"}
        self.assertLessEqual(names, set(xferplan.__all__))
        self.assertTrue(issubclass(xferplan.Error, RuntimeError))

    def test_the_command(self):
        version = subprocess.check_output([sys.executable, "-m", "xferplan", "--version"], text=True)
        self.assertIn(xferplan.__version__, version)

    def test_plan(self):
        plan = xferplan.plan(
            nbytes=GIB, direction="down", memory="pageable", reuse=GIB, profile=STORED_PROFILE
        )
        self.assertIsInstance(plan, xferplan.Plan)
        self.assertEqual((plan.route, plan.pin_pays), ("staged", True))
        for count in (plan.chunk_bytes, plan.slots, plan.streams, plan.threads):
            self.assertIsInstance(count, int)
        self.assertLess(plan.predicted_seconds, plan.baseline_seconds)
        self.assertEqual(
            xferplan.plan(GIB), xferplan.plan(GIB, "up", memory="pageable", reuse=1, profile=None)
        )
        for direction in ("up", "down", "device"):
            for memory in ("pageable", "pinned", "untouched", "file-mapped"):
                self.assertGreater(xferplan.plan(GIB, direction, memory=memory, profile="h200").streams, 0)

    def test_errors(self):
        self.assertRaises(ValueError, xferplan.copy, np.zeros(2), np.zeros(3))
        self.assertRaises(ValueError, xferplan.copy, b"read only", b"any bytes")
        self.assertRaises(TypeError, xferplan.copy, np.zeros(2), np.zeros(2, np.int8))
        self.assertRaises(ValueError, xferplan.plan, 1, "sideways")
        self.assertRaises(OSError, xferplan.plan, 1, profile="absent.toml")
        self.assertRaises(xferplan.Error, xferplan.plan, 1, profile=__file__)


class WithGpu(unittest.TestCase):
    def setUp(self):
        self.host = np.arange(6, dtype=np.float32).reshape(2, 3)
        try:
            self.gpu = xferplan.to_device(np.zeros_like(self.host))
        except xferplan.Error as error:
            self.skipTest(f"needs a GPU: {error}")
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "file"

    def assert_on_gpu(self, expected):
        np.testing.assert_array_equal(xferplan.to_host(self.gpu), expected)

    def test_new_arrays(self):
        gpu = xferplan.to_device(src=self.host, device=0)
        self.assertIsInstance(gpu, xferplan.DeviceArray)
        self.assertEqual((gpu.shape, gpu.dtype, gpu.device), ((2, 3), "float32", 0))
        self.assertEqual(gpu.__dlpack_device__(), (2, 0))
        self.assertIn("dltensor", repr(gpu.__dlpack__()))
        capsule = gpu.__dlpack__(stream=1, max_version=(1, 0), dl_device=(2, 0), copy=True)
        self.assertIn("dltensor_versioned", repr(capsule))
        np.testing.assert_array_equal(xferplan.to_host(src=gpu), self.host)
        (transposed,) = xferplan.to_host(xferplan.to_device([self.host.T], device=None))
        np.testing.assert_array_equal(transposed, self.host.T)

    def test_copy(self):
        xferplan.copy(dst=self.gpu, src=self.host)
        self.assert_on_gpu(self.host)
        xferplan.copy([self.gpu], [self.host[::-1]])
        self.assert_on_gpu(self.host[::-1])

    def test_copy_async(self):
        transfer = xferplan.copy_async(dst=self.gpu, src=self.host)
        self.assertIsInstance(transfer, xferplan.Transfer)
        transfer.wait()
        self.assertTrue(transfer.done())
        self.assert_on_gpu(self.host)
        xferplan.copy_async([self.gpu], [self.host[::-1]]).wait()
        self.assert_on_gpu(self.host[::-1])

    def test_pin(self):
        with xferplan.pin(array=self.host) as pinned:
            self.assertIs(pinned, self.host)
            xferplan.copy(self.gpu, pinned)
        self.assert_on_gpu(self.host)

    def test_files(self):
        self.assertRaises(OSError, xferplan.copy_from_file, self.gpu, str(self.file))
        xferplan.copy_to_file(file=self.file, src=xferplan.to_device(self.host), offset=4)
        xferplan.copy_from_file(dst=self.gpu, file=self.file, offset=4)
        self.assert_on_gpu(self.host)
        with self.file.open("r+b") as file:
            xferplan.copy_to_file(file.fileno(), self.gpu)
            self.assertEqual(file.read(24), self.host.tobytes())
            self.assertRaises(EOFError, xferplan.copy_from_file, self.gpu, file.fileno(), offset=8)

    def test_calibrate(self):
        self.assertEqual(xferplan.calibrate(device=0, quick=True, output=self.file), self.file)
        self.assertGreater(xferplan.plan(GIB, profile=self.file).predicted_seconds, 0)
