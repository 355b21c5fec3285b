"""scripts/performance_tables.py, on made-up results."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import performance_tables as tables
from benchmark_results import Results


def case(name, us=1.0, **counters):
    return {"name": f"{name}/iterations:1/manual_time", "real_time": us, "time_unit": "us", **counters}


def slow_copies(count, variant=None):
    """The first is 2 us slower than CUDA's call, and the others 1 us."""
    cases = [case(f"copy/{n}", 4, vs_cuda=0.75 if n else 0.5) for n in range(count)]
    return {"context": {"variant": variant} if variant else {}, "benchmarks": cases}


class PerformanceTables(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.page = self.folder / "page.md"
        self.before = "".join(page.read_text("utf-8") for page in tables.PAGES)
        self.page.write_text(self.before, "utf-8")

    def run_script(self, *reports, **named):
        by_name = dict(enumerate(reports)) | named
        files = [self.folder / f"{name}.json" for name in by_name]
        for file, report in zip(files, by_name.values(), strict=True):
            file.write_text(report if isinstance(report, str) else json.dumps(report))
        command = [sys.executable, "-B", tables.__file__, "--page", self.page, *files]
        return subprocess.run(command, capture_output=True, text=True)

    def changed_lines(self, *reports, **named):
        done = self.run_script(*reports, **named)
        self.assertEqual(done.returncode, 0, done.stderr)
        pairs = zip(self.before.splitlines(), self.page.read_text("utf-8").splitlines(), strict=True)
        return [new for old, new in pairs if new != old]

    def test_the_pages_hold_every_table_as_the_script_lays_it_out(self):
        found = dict(tables.MARKED_TABLE.findall(self.before))
        self.assertEqual(found.keys(), tables.TABLES.keys())
        for name, (header, rows) in tables.TABLES.items():
            lines = found[name].splitlines(keepends=True)
            self.assertEqual(lines[0], tables.line_of(header))
            self.assertEqual([line.split("|")[1].strip() for line in lines[2:]], list(rows))
            self.assertEqual({len(cells) + 1 for cells in rows.values()}, {len(header)}, name)

    def test_a_partial_run_changes_only_the_rows_that_it_covers(self):
        counters = {"GB/s": 60, "vs_cuda": 30, "vs_ring": 2, "vs_pinned": 0.5}
        cases = [case(f"copy/{way}/pageable/1MiB", **counters) for way in ("up", "down")]
        self.assertEqual(
            self.changed_lines({"benchmarks": cases}),
            [
                "| 1 MiB | 2.0 | 30.0 | **60.0** | 120.0 | 2.0 | 30.0 | **60.0** | 120.0 |",
                "| 1 MiB, against pinned | 50% | 50% |",
                "| 1 MiB, against `cudaMemcpy` | 30× | 30× |",
            ],
        )

    def test_a_range_needs_all_of_its_cases(self):
        cases = [case(f"pipeline/sweep/{n}", vs_best=n / 10) for n in range(1, 7)]
        self.assertEqual(self.changed_lines({"benchmarks": cases[:5]}), [])
        [line] = self.changed_lines({"benchmarks": cases[:5]}, {"benchmarks": cases[5:]})
        self.assertTrue(line.endswith("| 10% to 60% |"), line)

    def test_a_failed_case_or_a_missing_counter_changes_nothing(self):
        cases = [case("choosing_a_shapes_plan/4", error_occurred=True), case("file/up/cached/1GiB")]
        self.assertEqual(self.changed_lines({"benchmarks": cases}), [])

    def test_times_are_converted_from_their_unit(self):
        entry = {"name": "choosing_a_shapes_plan/1000/min_time:0.020", "real_time": 77_700, "time_unit": "ns"}
        self.assertEqual(self.changed_lines({"benchmarks": [entry]}), ["| one whose plan is not | 77.7 us |"])

    def test_a_variant_is_kept_apart_from_the_ordinary_run(self):
        ordinary, restricted = self.changed_lines(slow_copies(70), slow_copies(24, "two_cpus"))
        self.assertTrue(ordinary.endswith("memory | 69 of 70 | 0.50× |"), ordinary)
        self.assertTrue(restricted.endswith("256 MiB | 23 of 24 | 0.50× |"), restricted)

    def test_a_condition_sums_up_its_copies(self):
        counters = {"a:us": 100, "a:vs_cuda": 0.5, "a:mean_vs_cuda": 0.4}
        counters |= {"b:us": 100, "b:vs_cuda": 2, "b:mean_vs_cuda": 0.3}
        report = {"benchmarks": [case("conditions/quiet", **counters)]}
        self.assertEqual(self.changed_lines(report), ["| `quiet` | 1 | 0.50× | 0.30× |"])

    def test_verify_gives_the_accuracy(self):
        scores = {"median_error": 0.01, "p95_error": 0.2, "mean_regret": 0.03, "max_regret": 4}
        report = scores | {"cases": [{}, {}], "short_copies": scores | {"count": 1, "max_regret": 0.5}}
        self.assertEqual(
            self.changed_lines(verify=report, verify_four_cpus=report),
            [
                "| the machine's own | 2 | 1.0% | 20% | 3.0% | 400% |",
                "| shorter copies | 1 | 1.0% | 20% | 3.0% | 50% |",
                "| the same on 4 CPUs | 2 | 1.0% | 20% | 3.0% | 400% |",
            ],
        )

    def test_a_marker_alone_gets_its_table(self):
        results = Results([])
        results.cases["forwarded/pinned/256KiB"] = {"added_ns": 7}
        with contextlib.redirect_stdout(io.StringIO()):
            text = tables.update_page("<!-- table: forwarded -->\n\nText\n", results)
        self.assertRegex(text, r"-->\n\| Case \| Measured \|\n\|---\|---\|\n\|.*\| 7 ns \|\n\nText\n$")

    def test_bad_input_is_refused_in_one_line(self):
        for report in ('{"benchmarks": [', "[]", "{}", '{"benchmarks": [{"name": "a"}]}'):
            done = self.run_script(slow_copies(70), report)
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, r"\A.*1\.json is not whole JSON.*\n\Z")
            self.assertEqual(self.page.read_text("utf-8"), self.before)

    def test_an_unknown_table_is_refused(self):
        self.page.write_text("<!-- table: nonesuch -->\n")
        self.assertIn("there is no table 'nonesuch'", self.run_script(slow_copies(1)).stderr)
