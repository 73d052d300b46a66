import tempfile
import unittest
from pathlib import Path

from benchmarks.support.folder import ResultsFolder


class ResultsFolderTest(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.path = Path(temporary.name) / "results"
        self.open().write_csv("a.csv", ["x"], [[1], [2]])

    def open(self):
        return ResultsFolder(self.path, {"steps": 3})

    def test_the_same_settings_go_on(self):
        self.assertEqual(self.open().read_csv("a.csv", int), [1, 2])

    def test_other_settings_and_other_studies_are_refused(self):
        for settings, words in (({"steps": 4}, "steps 3, not 4"), ({"layers": 1}, "layers None, not 1")):
            with self.assertRaisesRegex(ValueError, words):
                ResultsFolder(self.path, settings)
        self.assertEqual(self.open().read_csv("a.csv", int), [1, 2])

    def test_results_without_their_settings_are_refused(self):
        (self.path / "settings.json").unlink()
        with self.assertRaisesRegex(ValueError, "no settings"):
            self.open().read_csv("a.csv", int)

    def test_a_second_command_does_not_overwrite_the_first(self):
        first, second = self.open(), self.open()
        rows = [[value] for value in first.read_csv("a.csv", int)]
        second.read_csv("a.csv", int)
        first.write_csv("a.csv", ["x"], [*rows, [3]])
        with self.assertRaisesRegex(ValueError, "another command"):
            second.write_csv("a.csv", ["x"], [*rows, [4]])
        self.assertEqual(self.open().read_csv("a.csv", int), [1, 2, 3])
