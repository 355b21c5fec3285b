"""plan(), calibrate() and the command, which must agree."""

import dataclasses
import importlib.metadata
import json
import subprocess
import sys
from pathlib import Path

import pytest

import xferplan
from support import run_python

GIB = 1 << 30


def command(*arguments):
    result = subprocess.run([sys.executable, "-m", "xferplan", *arguments], capture_output=True, check=True)
    return result.stdout.decode()


@pytest.mark.parametrize(
    ("direction", "memory", "reuse"),
    [
        ("up", "pageable", 1),
        ("up", "pageable", 1000),
        ("up", "file-mapped", 1),
        ("down", "pinned", 1),
        ("down", "untouched", 1),
        ("device", "pageable", 1),
    ],
)
def test_plans_are_those_of_the_command(direction, memory, reuse):
    plan = dataclasses.asdict(xferplan.plan(GIB, direction, memory=memory, reuse=reuse, profile="H200"))
    flags = [f"--direction={direction}", f"--reuse={reuse}"] + [f"--memory={memory}"] * (
        direction != "device"
    )
    expected = json.loads(command("plan", "1GiB", "--json", "--profile=h200", *flags))
    assert plan == {key: expected[key] for key in plan}


def test_the_default_profile_plans():
    assert xferplan.plan(1).route == "direct"
    assert 0 < xferplan.plan(GIB).predicted_seconds <= xferplan.plan(GIB).baseline_seconds


def test_the_environment_names_the_profile(monkeypatch, tmp_path):
    monkeypatch.setenv("XFERPLAN_PROFILE", str(tmp_path / "missing.toml"))
    assert "missing.toml" in run_python("xferplan.plan(1)").stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"nbytes": -1}, ValueError, "nbytes is -1"),
        ({"nbytes": 1 << 60}, ValueError, "256 ?TiB"),
        ({"nbytes": 1.5}, TypeError, "nbytes is 1.5; give a whole number"),
        ({"nbytes": "1GiB"}, TypeError, "nbytes is .1GiB.; give a whole number"),
        ({"direction": "sideways"}, ValueError, "up, down, device"),
        ({"memory": "paged"}, ValueError, "pageable, pinned"),
        ({"reuse": 0}, ValueError, "reuse is 0"),
        ({"profile": "h900"}, FileNotFoundError, "h100, h200"),
        ({"profile": __file__}, xferplan.Error, Path(__file__).name),
    ],
)
def test_bad_requests(arguments, error, words):
    with pytest.raises(error, match=words):
        xferplan.plan(**{"nbytes": GIB, **arguments})


def test_calibrate_installs_a_profile_that_plans(real_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    file = xferplan.calibrate(quick=True)
    assert file.parent == tmp_path / "xferplan"
    assert xferplan.plan(GIB, profile=file).predicted_seconds > 0


def test_calibrate_refuses_a_missing_folder_before_it_measures(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        xferplan.calibrate(output=tmp_path / "missing/profile.toml")


def test_a_signal_ends_calibration(gpu, tmp_path):
    result = run_python(
        """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        xferplan.calibrate(quick=True, output="profile.toml")
        """,
        cwd=tmp_path,
    )
    assert result.stderr.splitlines()[-1] == "KeyboardInterrupt"
    assert not list(tmp_path.iterdir())


def test_the_wheel_brings_the_command():
    (script,) = importlib.metadata.distribution("xferplan").entry_points
    assert (script.name, script.load().__module__) == ("xferplan", "xferplan.__main__")
    assert importlib.metadata.version("xferplan") == xferplan.__version__
    assert command("--version") == f"xferplan {xferplan.__version__}\n"


def test_the_command_runs_a_program_as_it_would_run_alone(monkeypatch):
    for name in ("LANG", "LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    program = ["sh", "-c", 'grep SigIgn /proc/self/status; echo "${LC_CTYPE-unset}"']
    assert command("run", "--", *program) == subprocess.check_output(program, text=True)
    assert "libxferplan_preload.so" in command("run", "--", "cat", "/proc/self/maps")


@pytest.mark.parametrize("arguments", ["report --profile h200", "show --profile h200 --json > shown"])
def test_the_command_reports_a_limit_on_file_size(tmp_path, arguments):
    # LLVM's OpenMP needs 1 KiB. With less it leaves an empty file, which crashes the next process of that id.
    script = f'ulimit -f 2; "$0" -B -m xferplan {arguments}'
    result = subprocess.run(
        ["sh", "-c", script, sys.executable], capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("xferplan: cannot write")
    assert {file.name for file in tmp_path.iterdir()} <= {"shown"}
