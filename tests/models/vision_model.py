"""Runs examples/vision_model on a tiny checkpoint, in that example's environment. POSENC_PROGRAM is its built part."""

import json
import math
import os
import re
import runpy
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/vision_model"
VITS = ROOT / "tests/reference/vits"
decode = runpy.run_path(str(EXAMPLE / "decode.py"))["decode"]


def pair(mode: str, left: Any, right: Any) -> Image.Image:
    image = Image.new(mode, (2, 1), left)
    image.putpixel((1, 0), right)
    return image


class DecodeTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def decoded(self, image: Image.Image, name: str, **options: Any) -> list[int]:
        image.save(self.folder / name, **options)
        return list(decode(self.folder / name).tobytes())

    def test_greys_of_any_depth(self) -> None:
        for image, name in [
            (pair("L", 51, 255), "grey.png"),
            (pair("I;16", 13107, 65535), "deep.png"),
            (pair("I;16", 13107, 65535), "deep.pgm"),
            (pair("I;16B", 13107, 65535), "big_endian.tiff"),
            (pair("F", 0.2, 1.0), "float.tiff"),
        ]:
            with self.subTest(name):
                self.assertEqual(self.decoded(image, name), [51] * 3 + [255] * 3)
        self.assertEqual(self.decoded(pair("1", 0, 1), "scan.png"), [0] * 3 + [255] * 3)

    def test_transparency_is_white(self) -> None:
        palette = pair("P", 0, 1)
        palette.putpalette([0, 0, 0, 200, 10, 30])
        self.assertEqual(self.decoded(palette, "opaque.png"), [0, 0, 0, 200, 10, 30])
        expected = [255, 255, 255, 200, 10, 30]
        self.assertEqual(self.decoded(palette, "palette.png", transparency=0), expected)
        self.assertEqual(self.decoded(palette, "palette.gif", transparency=0), expected)
        self.assertEqual(self.decoded(pair("RGBA", (0, 0, 0, 0), (200, 10, 30, 255)), "alpha.png"), expected)
        self.assertEqual(self.decoded(pair("LA", (0, 51), (9, 255)), "grey.png"), [204] * 3 + [9] * 3)

    def test_cmyk(self) -> None:
        for name in ("print.jpg", "print.tiff"):
            self.assertEqual(self.decoded(Image.new("CMYK", (1, 1), (0, 255, 255, 0)), name, quality=100), [255, 0, 0])

    def test_a_photograph_is_turned_upright(self) -> None:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 8  # the stored right edge is the top
        for name in ("turned.jpg", "turned.png", "turned.tiff"):
            with self.subTest(name):
                levels = self.decoded(pair("L", 0, 255), name, exif=exif, quality=100)
                self.assertEqual(decode(self.folder / name).size, (1, 2))
                self.assertEqual([level > 127 for level in levels[::3]], [True, False])

    def test_the_cause_is_named(self) -> None:
        (self.folder / "notes.jpg").write_text("no image")
        (self.folder / "cut.ppm").write_bytes((VITS / "rings.ppm").read_bytes()[:500])
        (self.folder / "vast.ppm").write_bytes(b"P6 50000 50000 255\n")
        pair("F", -3.0, 1.0).save(self.folder / "heights.tiff")
        for name, cause in [
            ("absent.jpg", "No such file"),
            ("", "Is a directory"),
            ("notes.jpg", "a format that Pillow lacks"),
            ("cut.ppm", "truncated"),
            ("vast.ppm", "exceeds limit"),
            ("heights.tiff", "from 0 to 1, got -3.0 to 1.0"),
        ]:
            with self.subTest(name), self.assertRaisesRegex(SystemExit, f"{name}: cannot read the image: .*{cause}"):
                decode(self.folder / name)


class ProgramTest(unittest.TestCase):
    def start(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-B", str(EXAMPLE / "main.py"), f"--model={VITS / 'vit'}", *arguments]
        return subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True)

    def expect_labels(self, arguments: list[str], sizes: list[str], top: int) -> None:
        runs = json.loads((VITS / "vit/answers.json").read_text())["runs"]
        answers = {f"{run['width']}x{run['height']}": run["logits"] for run in runs}
        ended = self.start(f"--image={VITS / 'rings.ppm'}", *arguments)
        self.assertEqual((ended.returncode, ended.stderr), (0, ""))
        parts = re.split(r"(?m)^(\d+x\d+) pixels", ended.stdout)
        self.assertEqual(parts[1::2], sizes)
        for size, text in zip(sizes, parts[2::2], strict=True):
            self.assertIn("as it was trained" if size == "16x16" else "resized from 4x4", text)
            logits, rows = answers[size], re.findall(r"(\S+)% +(\S+)  shape (\d+)", text)
            self.assertEqual([int(row[2]) for row in rows], sorted(range(11), key=lambda i: -logits[i])[:top])
            for percent, logit, label in rows:  # to a unit of the last digit that is printed
                expected = logits[int(label)]
                self.assertAlmostEqual(float(logit), expected, delta=1e-4)
                self.assertAlmostEqual(float(percent), 100 * math.exp(expected) / sum(map(math.exp, logits)), delta=0.1)

    def test_two_sizes_by_default(self) -> None:
        self.expect_labels([], ["16x16", "28x20"], 5)

    def test_given_sizes(self) -> None:
        self.expect_labels(["--size=8x32", "--size=4", "--top=99", "--threads=3"], ["8x32", "4x4"], 11)

    def test_no_image_is_needed(self) -> None:
        ended = self.start()
        self.assertEqual((ended.returncode, ended.stdout.count("shape")), (0, 10))

    def test_bad_sizes_are_refused_before_any_is_run(self) -> None:
        for size, cause in [("0", "WIDTHxHEIGHT"), ("9" * 30, "8192"), ("3x16", "got 3x16"), ("8000", "16384")]:
            with self.subTest(size):
                ended = self.start("--size=16", f"--size={size}")
                self.assertEqual((ended.returncode > 0, ended.stdout), (True, ""))
                self.assertIn(cause, ended.stderr)


if __name__ == "__main__":
    unittest.main()
