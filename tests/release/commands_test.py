"""Uses every command, flag, variable and JSON key of release 0.1. Never edit it: see README.md."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
STORED = str(HERE / "format1.toml")
PROGRAM, PROGRAM_ON_FAKE = os.environ["PROGRAM"], os.environ["PROGRAM_ON_FAKE"]
SKIPPED = 77

NULL = type(None)
NUMBER = int | float


def numbers(keys):
    return dict.fromkeys(keys.split(), NUMBER)


def counts(keys):
    return dict.fromkeys(keys.split(), int)


def texts(keys):
    return dict.fromkeys(keys.split(), str)


# A dict is an object with at least those keys, a list has one or more such elements, and a tuple may be null.
PROFILE = {"profile": texts("gpu cpu driver calibrated") | {"file": str | NULL, "cpus": int, "quick": bool}}
ON_GPU = PROFILE | {"device": int, "gpu": str}
SETTINGS = texts("route store scatter") | counts("chunk_bytes slots streams threads")
SETTINGS |= numbers("predicted_seconds")
PLAN = SETTINGS | PROFILE | texts("direction memory") | counts("bytes reuse") | numbers("baseline_seconds")
PLAN |= {"pin_pays": bool, "pin_pays_from_copy": int | NULL}
BATCH = {"form": "batch", "piece_bytes": 256}
RECTANGLE = {"form": "rectangle", "piece_bytes": 256, "pitch": 1024, "device_pitch": 512}
RECTANGLE_FLAGS = "--width 256 --pitch 1k --device-pitch 512"
PATH = numbers("latency_seconds baseline_bytes_per_second predicted_bytes_per_second fit_error") | {
    "direction": str,
    "memory": str | NULL,
    "routes": [{"from_bytes": int, "route": str}],
    "kernel": (numbers("latency_seconds bytes_per_second fit_error"),),
}
TIMES = numbers("seconds predicted_seconds")
RACE = {"xferplan": TIMES, "cuda_pageable": TIMES, "plan": SETTINGS | {"fallback": str}}
ROW = RACE | {"cuda_pinned": TIMES, "direction": str} | counts("bytes calls")
TOTALS = numbers("seconds") | counts("copies moved_bytes checked_bytes")


class Surface(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.variables = {name: text for name, text in os.environ.items() if not name.startswith("XFERPLAN_")}
        self.variables |= {
            "XDG_CONFIG_HOME": f"{self.folder}/user",
            "XDG_CONFIG_DIRS": f"{self.folder}/system",
        }
        self.variables["CUDA_VISIBLE_DEVICES"] = ""
        (self.folder / "stored.toml").symlink_to(STORED)

    def execute(self, words, statuses=(0,), **variables):
        ended = subprocess.run(
            words, cwd=self.folder, env=self.variables | variables, capture_output=True, text=True
        )
        self.assertIn(ended.returncode, statuses, f"{words}: {ended.stderr}")
        return ended

    def check(self, line, expected, program=PROGRAM_ON_FAKE, statuses=(0,), **variables):
        """Runs a command with --json, and returns what it printed."""
        found = json.loads(self.execute([program, *line.split(), "--json"], statuses, **variables).stdout)
        self.assert_holds(found, expected, line)
        return found

    def assert_holds(self, found, expected, place):
        if isinstance(expected, dict):
            for key, value in expected.items():
                self.assertIn(key, found, place)
                self.assert_holds(found[key], value, f"{place} /{key}")
        elif isinstance(expected, list):
            self.assertTrue(isinstance(found, list) and found, place)
            for element in found:
                self.assert_holds(element, expected[0], place)
        elif isinstance(expected, tuple):
            if found is not None:
                self.assert_holds(found, expected[0], place)
        elif isinstance(expected, str | int):
            self.assertEqual(found, expected, place)
        else:
            self.assertIsInstance(found, expected, place)

    def test_help_version_and_statuses(self):
        self.assertRegex(self.execute([PROGRAM, "--version"]).stdout, r"\d+\.\d+\.\d+")
        for command in ("", "calibrate", "show", "plan", "bench", "verify", "doctor", "report", "run"):
            for flag in ("-h", "--help"):
                self.assertTrue(self.execute([PROGRAM, *command.split(), flag]).stdout)
        for line, status in (("show --profile absent.toml", 1), ("plan lots", 2), ("bench", 3)):
            self.execute([PROGRAM, *line.split()], [status])

    def test_calibrate_and_where_profiles_are_found(self):
        calibration = PROFILE | {"device": int, "elapsed_seconds": NUMBER, "paths": [PATH]}
        self.check("calibrate --quick --device 1 --output mine.toml", {"devices": [calibration]})
        self.assertTrue((self.folder / "mine.toml").is_file())
        self.check("calibrate --quick --device all", {"devices": [calibration]})
        self.assertIn("/user/xferplan/", self.check("show", PROFILE)["profile"]["file"])
        (self.folder / "user").rename(self.folder / "system")
        self.assertIn("/system/xferplan/", self.check("show --device 1", PROFILE)["profile"]["file"])

    def test_show(self):
        for profile in ("stored.toml", "h100", "h200"):
            paths = self.check(f"show --profile {profile}", PROFILE | {"paths": [PATH]}, PROGRAM)["paths"]
            self.assertTrue(any(path["kernel"] for path in paths))

    def test_plan(self):
        def check(flags, expected):
            self.check(f"plan {flags} --profile stored.toml", PLAN | expected, PROGRAM)

        check("1GiB", {"direction": "up", "memory": "pageable", "reuse": 1, "route": "staged"})
        for direction in ("up", "down", "device", "host"):
            check(f"1GiB --direction {direction}", {"direction": direction})
        for memory in ("pageable", "pinned", "untouched", "file-mapped", "managed"):
            check(f"1GiB --memory {memory}", {"memory": memory})
        for size, count in (("96B", 96), ("4k", 4096), ("700MiB", 700 << 20), ("1.5 GB", 1_500_000_000)):
            check(size, {"bytes": count})
        check("1GiB --reuse 1000 --copy-engines-only", {"reuse": 1000, "pin_pays": True})
        check("1GiB --explain", {"bottleneck": str, "losers": [SETTINGS | {"reason": str}]})
        check(f"1MiB {RECTANGLE_FLAGS}", {"shape": RECTANGLE})
        check("1MiB --piece 256", {"shape": BATCH})
        advice = numbers("touch map_seconds copy_seconds") | {"passes": 3, "map": bool}
        check("1GiB --touch 5% --passes 3", {"map_or_copy": advice})
        self.check("plan 1GiB --device 1", PLAN)

    def test_plan_a_pipeline(self):
        keys = numbers("compute_bytes_per_second upload_seconds compute_seconds download_seconds")
        keys |= numbers("period_seconds predicted_seconds serial_seconds")
        keys |= counts("bytes result_bytes chunk_bytes depth streams") | PROFILE
        self.check("plan 10GB --compute 20GB/s --results 1GB --profile stored.toml", keys, PROGRAM)

    def test_bench(self):
        self.check("bench 4k 64k --direction both --device 1 --profile stored.toml", ON_GPU | {"rows": [ROW]})
        self.check("bench 100 --chunks --direction down", {"rows": [ROW | {"direction": "down"}]})
        for flags, shape in ((RECTANGLE_FLAGS, RECTANGLE), ("--piece 256", BATCH)):
            self.check(f"bench 4k --direction up {flags}", {"rows": [ROW | {"shape": shape, "shaped": RACE}]})

    def test_soak(self):
        keys = ON_GPU | TOTALS | {"seed": 7, "verdict": "passed", "failure": NULL, "judged_growth": bool}
        keys["bytes_by_route"] = counts("direct staged registered kernel gaps")
        keys["samples"] = [TOTALS | counts("resident_bytes threads descriptors")]
        self.check("bench --soak 0.2s --seed 7", keys)

    def test_verify_and_report(self):
        case = texts("request direction memory form route") | {"bytes": int}
        case |= numbers("predicted_seconds measured_seconds best_seconds error regret")
        case |= {"plan": SETTINGS, "best_plan": SETTINGS}
        keys = numbers("median_error p95_error mean_regret max_regret noise_floor")
        keys |= ON_GPU | {"seed": 3, "fits": bool, "cases": [case]}
        # The fake device is no H200, so the profile may not fit.
        line = "verify --seed 3 --cases 1 --max-mean-regret 50% --profile stored.toml --device 1"
        verification = self.check(line, keys, statuses=(0, 1), XFERPLAN_MAX_THREADS="2")
        (self.folder / "verify.json").write_text(json.dumps(verification))

        for flags, file in (
            ("--device 1", "xferplan-report.html"),
            (
                "--profile stored.toml --compare stored.toml --verify verify.json --output all.html",
                "all.html",
            ),
            ("--output chart.svg", "chart.svg"),
        ):
            written = self.check(f"report {flags}", PROFILE | {"file": str})["file"]
            self.assertTrue((self.folder / written).samefile(self.folder / file))

    def test_doctor(self):
        finding = texts("check status evidence") | {"remedy": str | NULL}
        findings = self.check("doctor --device 1", {"findings": [finding], "system": {}})["findings"]
        checks = {"driver", "link", "bandwidth", "both-ways", "numa", "cpus", "huge-pages", "pinning"}
        self.assertLessEqual(checks | {"settings", "profile"}, {it["check"] for it in findings})
        self.assertLessEqual({it["status"] for it in findings}, {"ok", "problem", "unknown"})

    def test_run(self):
        for flags in ([], ["--summary"], ["--observe"]):
            ended = self.execute([PROGRAM, "run", *flags, "--", "sh", "-c", "echo out; exit 9"], [9])
            self.assertEqual(ended.stdout, "out\n")

    def test_variables(self):
        self.check("show", {"profile": {"file": STORED}}, XFERPLAN_PROFILE=STORED)
        self.check("plan 1GiB --profile stored.toml", {"threads": 2}, XFERPLAN_MAX_THREADS="2")
        self.check("plan 1GiB --profile stored.toml", {"route": "direct"}, XFERPLAN_MAX_PINNED="0MiB")
        disabled = {"rows": [{"plan": {"route": "direct", "fallback": "disabled"}}]}
        self.check("bench 16MiB --direction up --profile stored.toml", disabled, XFERPLAN_DISABLE="1")
        quiet, logged = (self.execute([PROGRAM_ON_FAKE, "bench", "4k"], XFERPLAN_LOG=it) for it in "01")
        self.assertGreater(logged.stderr.count("\n"), quiet.stderr.count("\n"))

    def test_the_library_exports_its_symbols(self):
        listed = self.execute(["nm", "--dynamic", "--defined-only", os.environ["LIBRARY"]]).stdout
        exported = {line.split()[-1].partition("@")[0] for line in listed.splitlines()}
        self.assertEqual(set((HERE / "symbols.txt").read_text().split()) - exported, set())

    def test_the_stored_profile_is_saved_with_every_value(self):
        try:
            import tomllib
        except ImportError:
            self.skipTest("needs Python 3.11")
        self.execute([os.environ["CPP_PROGRAM"], STORED, self.folder], [SKIPPED])
        stored, saved = (
            tomllib.loads((self.folder / f"{it}.toml").read_text()) for it in ("stored", "saved")
        )
        self.assertEqual(len(saved["curve"]), stored["curves"])
        for curve in stored.pop("curve"):
            self.assertTrue(any(curve.items() <= it.items() for it in saved["curve"]), curve)
        self.assert_holds(saved, stored, "saved.toml")
