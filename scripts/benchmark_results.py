"""Reads the JSON that the benchmarks and `xferplan verify --json` write."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

# A case's counters. Its time is under "us", in microseconds.
Case = dict[str, float]

MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
# What Google Benchmark appends to a case's name.
NAME_SUFFIX = re.compile(r"/(iterations:|min_time:|repeats:|manual_time|real_time).*")


class NotMeasured(Exception):
    """The results lack a case or counter that a figure needs."""


class Results:
    """Cases by name. A later file's case replaces an earlier one's.

    `xferplan verify` gives a case that is named after its file, such as "verify", and one for each group of
    copies, such as "verify/long_copies". A run with --benchmark_context=variant=NAME has "NAME:" before its
    cases' names, which keeps a run under other conditions apart from the ordinary one.
    """

    def __init__(self, files: Iterable[Path]) -> None:
        self.cases: dict[str, Case] = {}
        for file in files:
            try:
                self._read(file)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise ValueError(
                    f"{file} is not whole JSON from the benchmarks or `xferplan verify`; make it again"
                ) from error

    def _read(self, file: Path) -> None:
        report = json.loads(file.read_bytes())
        if "median_error" in report:
            self.cases[file.stem] = numbers_in(report) | {"count": len(report["cases"])}
            for group, scores in report.items():
                if isinstance(scores, dict) and "median_error" in scores:
                    self.cases[f"{file.stem}/{group}"] = numbers_in(scores)
            return
        variant = report.get("context", {}).get("variant")
        for entry in report["benchmarks"]:
            if entry.get("error_occurred") or entry.get("skipped") or entry.get("run_type") == "aggregate":
                continue
            name = NAME_SUFFIX.sub("", entry["name"])
            case = numbers_in(entry) | {"us": entry["real_time"] * MICROSECONDS[entry["time_unit"]]}
            self.cases[f"{variant}:{name}" if variant else name] = case

    def matching(self, pattern: str, at_least: int = 1) -> list[Case]:
        """The cases whose whole name matches. `at_least` refuses a range made of only some of its cases."""
        found = [case for name, case in self.cases.items() if re.fullmatch(pattern, name)]
        if len(found) < at_least:
            raise NotMeasured(pattern)
        return found


def numbers_in(entry: dict[str, object]) -> Case:
    return {key: value for key, value in entry.items() if isinstance(value, int | float)}
