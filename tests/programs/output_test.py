"""A script whose output is lost must fail with one line that says why."""

import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
STUDY = "import argparse; from benchmarks.support.console import run_study; run_study('study', lambda: {})"


class LostOutputTest(unittest.TestCase):
    def test_a_full_device_is_an_error(self) -> None:
        for work in ("print(1)", "print(1, end='')", "argparse.ArgumentParser().parse_args(['--help'])"):
            for flags in ("-BE", "-Bu"):
                with self.subTest(work=work, flags=flags), Path("/dev/full").open("w") as full:
                    command = [sys.executable, flags, "-c", STUDY.format(work)]
                    ended = subprocess.run(command, cwd=ROOT, stdout=full, stderr=subprocess.PIPE, text=True)
                    self.assertEqual(ended.returncode, 1)
                    self.assertEqual(ended.stderr, "study: [Errno 28] No space left on device\n")

    def test_every_script_checks_its_output(self) -> None:
        scripts = [*ROOT.glob("examples/*/main.py"), *ROOT.glob("benchmarks/*/main.py")]
        self.assertTrue(scripts)
        for script in scripts:
            with self.subTest(script=script):
                self.assertRegex(script.read_text().partition('"__main__":')[2], r"checked_output\(|run_study\(")
