"""That a program under `xferplan run` starts, gets signals and ends as it would alone."""

import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import FAKES, PROGRAM, makers, python, run

# Prints each signal's number. Real-time signals queue, so one that came twice shows.
LISTENER = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid())
while True:
    print(int(signal.sigwait(signal.valid_signals())))"""


class Processes(unittest.TestCase):
    def start(self, snippet: str) -> subprocess.Popen[str]:
        command = [PROGRAM, "run", *python(snippet)]
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, preexec_fn=os.setpgrp)
        self.addCleanup(process.communicate, timeout=60)
        self.addCleanup(process.kill)
        return process

    def hear(self, process: subprocess.Popen[str]) -> int:
        assert process.stdout
        return int(process.stdout.readline())

    def test_arguments_pass_untouched(self) -> None:
        words = ["", "a b", "[1,2]", "{}", "%%", "--", "--help", "--summary", "show", "$HOME", "++"]
        for separator in [["--"], []]:
            self.assertEqual(run(*separator, "printf", "%s\n", *words).stdout.splitlines(), words)

    def test_input_output_and_status_pass(self) -> None:
        done = run("--summary", "sh", "-c", "cat; exit 42", input="text")
        self.assertEqual((done.stdout, done.returncode), ("text", 42))

    def test_it_dies_as_the_program_did(self) -> None:
        for number in [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE]:
            self.assertEqual(run("sh", "-c", f"kill -{number:d} $$").returncode, -number)

    def test_the_program_inherits_what_it_would_have(self) -> None:
        def prepare() -> None:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

        for command in [["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]]:
            done = run(*command, preexec_fn=prepare)
            self.assertEqual(done.stdout, subprocess.check_output(command, text=True, preexec_fn=prepare))
            self.assertEqual(done.returncode, 0)

    def test_other_preloads_stay_first(self) -> None:
        other = str(FAKES / "wrapper")
        done = run("printenv", "LD_PRELOAD", env={**os.environ, "LD_PRELOAD": other})
        self.assertEqual(done.stdout, f"{other}:{os.path.realpath(os.environ['PRELOAD'])}\n")

    def test_each_signal_arrives_once(self) -> None:
        process = self.start(LISTENER)
        program = self.hear(process)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")

        def by_name(pid: int, number: int) -> None:
            others = children.read_text().split() if children.exists() else []
            for each in sorted({pid, *map(int, others)} - {program}, reverse=True):
                os.kill(each, number)

        for send in [os.kill, os.killpg, by_name, os.kill]:
            for number in [signal.SIGINT, signal.SIGCONT, signal.SIGTERM, signal.SIGRTMIN]:
                send(process.pid, number)
                self.assertEqual(self.hear(process), number)
                os.kill(process.pid, signal.SIGRTMAX)
                self.assertEqual(self.hear(process), signal.SIGRTMAX)

    def test_it_stops_and_continues_with_the_program(self) -> None:
        process = self.start(LISTENER)
        self.hear(process)
        process.send_signal(signal.SIGTSTP)
        self.assertEqual(self.hear(process), signal.SIGTSTP)
        self.assertTrue(os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]))
        process.send_signal(signal.SIGCONT)
        self.assertEqual(self.hear(process), signal.SIGCONT)

    def test_it_stops_when_the_program_stops_itself(self) -> None:
        process = self.start("import signal\nfor _ in range(4): signal.raise_signal(signal.SIGTSTP)")
        for send in [os.kill, os.killpg] * 2:
            status = os.waitpid(process.pid, os.WUNTRACED)[1]
            self.assertEqual((os.WIFSTOPPED(status), os.WSTOPSIG(status)), (True, signal.SIGTSTP))
            send(process.pid, signal.SIGCONT)
        self.assertEqual(process.wait(timeout=60), 0)

    def test_the_program_alone_can_be_paused(self) -> None:
        done = run("sh", "-c", "(while sleep 0.2; do kill -CONT $$ || exit; done) & kill -STOP $$; kill $!")
        self.assertEqual(done.returncode, 0)

    def test_killing_it_leaves_no_process(self) -> None:
        process = self.start(LISTENER)
        self.hear(process)
        process.kill()
        # The pipes end when the last process that has them does.
        self.assertEqual(process.communicate(timeout=60), ("", ""))

    def test_an_output_that_the_program_closes_is_closed(self) -> None:
        process = self.start("import time; os.close(1); time.sleep(100)")
        assert process.stdout
        self.assertEqual(process.stdout.read(), "")
        self.assertIsNone(process.poll())

    def test_refusals_are_one_line(self) -> None:
        for words, status, text in [
            ([], 2, "no program was given"),
            (["--summary", "--"], 2, "no program was given"),
            (["--json", "true"], 2, "xferplan run --help"),
            (["no\nsuch"], 127, r"cannot run 'no\?such': No such file"),
            (["/dev/null"], 126, "Permission denied"),
        ]:
            done = run(*words)
            self.assertEqual((done.returncode, done.stdout), (status, ""))
            self.assertRegex(done.stderr, rf"\Axferplan: .*{text}.*\n\Z")

    def test_it_works_from_any_folder_and_says_if_its_library_is_missing(self) -> None:
        library = os.path.relpath(os.environ["PRELOAD"], Path(PROGRAM).parent)
        for name in ["a b", "a:b", "$LIB"]:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch, name, "bin")
                folder.mkdir(parents=True)
                moved = str(shutil.copy(PROGRAM, folder))
                done = run("true", program=moved)
                self.assertEqual(done.returncode, 1)
                self.assertIn("install xferplan again", done.stderr)

                (folder / library).parent.mkdir(parents=True)
                shutil.copy(os.environ["PRELOAD"], folder / library)
                done = run(*python("subprocess.run(python('load_system(); copy()'))"), program=moved)
                self.assertEqual((makers(done), done.stderr), (["xferplan"], ""))
