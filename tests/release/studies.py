"""studies.py BUILD_FOLDER [UNITTEST_ARG...]: each study must open and resume the folder that 0.1.0 wrote in studies/.

It needs the built benchmarks, and the packages of benchmarks/context_extension, which cover the other two studies.
"""

import csv
import math
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path

STORED = Path(__file__).resolve().parent / "studies"
SOURCE = STORED.parents[2]

Row = dict[str, str]

COMMANDS = {
    "context_extension": "--model model --text text.txt --trained-length 16 --length 32 --bin 8 --capacity 16 "
    "--sinks 2 --stream-chunk 4 --threads 1",
    "length_generalization": "--tasks parity --encodings rope,alibi --scratchpads output --steps 2",
    "train_short_test_long": "--text text.txt --encodings rope,alibi --seeds 1 --trained-length 4 --layers 1 "
    "--d-model 4 --heads 1 --d-ff 4 --steps 2 --tuning-steps 1 --windows 2",
}


def rows_of(path: Path) -> list[Row]:
    return list(csv.DictReader(path.read_text().splitlines()))


def table(rows: Sequence[Row], columns: Sequence[str]) -> list[list[str]]:
    """In these columns alone, since a later version may add others."""
    return sorted([row[column] for column in columns] for row in rows)


class StoredFolders(unittest.TestCase):
    build: Path

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.maxDiff = None
        self.work = Path(scratch.name) / "studies"
        shutil.copytree(STORED, self.work)
        shutil.copytree(SOURCE / "tests/reference/decoders/llama", self.work / "model")
        shutil.copy(STORED / "tokenizer.json", self.work / "model")

    def run_study(self, study: str) -> int:
        """Gives the number of runs that were measured: the starts of the C++ part, but for its analyses."""
        program, starts = self.work / "program", self.work / "starts"
        starts.write_text("")
        built = shlex.quote(str(self.build / "benchmarks" / study))
        program.write_text(f'#!/bin/sh\n[ "$1" = analyse ] || echo >> starts\nexec {built} "$@"\n')
        program.chmod(0o755)
        finished = subprocess.run(
            [sys.executable, "-B", SOURCE / "benchmarks" / study / "main.py", "--out", study, *COMMANDS[study].split()],
            cwd=self.work,
            env={**os.environ, "POSENC_PROGRAM": str(program), "PYTHONPATH": str(SOURCE), "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(finished.returncode, 0, finished.stderr)
        return len(starts.read_text())

    def expect_opens(self, study: str) -> None:
        self.assertEqual(self.run_study(study), 0, "finished runs were measured again")
        for path in (STORED / study).glob("*.csv"):
            stored = rows_of(path)
            columns = list(stored[0])
            self.assertEqual(table(rows_of(self.work / study / path.name), columns), table(stored, columns), path.name)

    def expect_resumes(self, study: str, value: str, names: Sequence[str], lost: Callable[[Row], bool]) -> None:
        """Takes one run out of each named file, as an interruption would. `value` is the measured column."""
        stored = {name: rows_of(STORED / study / name) for name in names}
        for name, rows in stored.items():
            header, *lines = (STORED / study / name).read_text().splitlines(keepends=True)
            kept = [line for line, row in zip(lines, rows, strict=True) if not lost(row)]
            (self.work / study / name).write_text("".join([header, *kept]))

        self.assertEqual(self.run_study(study), len(names), "just the missing runs must be measured")
        for name, before in stored.items():
            after, columns = rows_of(self.work / study / name), list(before[0])
            keys = [column for column in columns if column != value]
            self.assertEqual(table(after, keys), table(before, keys), f"{name} is not whole")
            self.assertTrue(all(math.isfinite(float(row[value])) for row in after), name)
            kept_after, kept_before = ([row for row in rows if not lost(row)] for rows in (after, before))
            self.assertEqual(table(kept_after, columns), table(kept_before, columns), f"{name}: finished runs changed")

    def test_context_extension(self) -> None:
        self.expect_opens("context_extension")
        self.expect_resumes("context_extension", "loss", ["loss.csv"], lambda row: row["run"] == "yarn")

    def test_length_generalization(self) -> None:
        study = "length_generalization"
        (self.work / study / "distance.csv").unlink()  # it must come back the same, from the stored attention
        self.expect_opens(study)
        (self.work / study / "attention/parity-rope-1.bin").unlink()
        self.expect_resumes(
            study, "accuracy", ["accuracy.csv", "scratchpad.csv"], lambda row: row["encoding"] == "rope"
        )

    def test_train_short_test_long(self) -> None:
        self.expect_opens("train_short_test_long")
        self.expect_resumes("train_short_test_long", "loss", ["loss.csv"], lambda row: row["encoding"] == "alibi")


if __name__ == "__main__":
    StoredFolders.build = Path(sys.argv.pop(1)).resolve()
    unittest.main()
