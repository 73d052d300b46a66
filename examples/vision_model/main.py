"""Names what an image shows with a ViT. Python downloads the model and decodes the image; the rest is in main.cpp."""

import argparse
import io
import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from decode import decode
from PIL import Image, ImageDraw

from examples.support.models import model_folder
from examples.support.output import checked_output


def size(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"([1-9][0-9]*)(?:[xX]([1-9][0-9]*))?", text)
    if not found:
        raise argparse.ArgumentTypeError(f"must be a side or WIDTHxHEIGHT in pixels, as 384 or 512x384, got '{text}'")
    return found[1], found[2] or found[1]


def drawn_clock() -> Image.Image:
    def towards(hour: float, distance: float) -> tuple[float, float]:
        return 320 + distance * math.sin(hour * math.pi / 6), 240 - distance * math.cos(hour * math.pi / 6)

    image = Image.new("RGB", (640, 480), "tan")
    draw = ImageDraw.Draw(image)
    draw.circle(towards(0, 0), 200, fill="ivory", outline="saddlebrown", width=18)
    for hour in range(1, 13):
        draw.text(towards(hour, 150), str(hour), fill="black", anchor="mm", font_size=40)
    draw.line([towards(10.2, 85), towards(0, 0), towards(2, 125)], fill="black", width=9, joint="curve")
    return image


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/run vision_model", description=__doc__)
    parser.add_argument("--image", type=Path, metavar="FILE", help="by default, a drawing of a clock")
    parser.add_argument("--model", default="google/vit-base-patch16-224", metavar="NAME_OR_FOLDER")
    parser.add_argument(
        "--size",
        type=size,
        action="append",
        default=[],
        metavar="WIDTHxHEIGHT",
        help="in pixels, or one side of a square; may be repeated. By default the model's own size, and one with the "
        "image's proportions and about twice the patches",
    )
    parser.add_argument("--top", type=int, default=5, metavar="N", help="how many labels to print")
    parser.add_argument("--threads", type=int, metavar="N", help="one for each core by default")
    arguments = parser.parse_args()

    ppm = io.BytesIO()
    (drawn_clock() if arguments.image is None else decode(arguments.image)).save(ppm, "PPM")

    command = [os.environ["POSENC_PROGRAM"], f"--model={model_folder(arguments.model)}", f"--top={arguments.top}"]
    if arguments.threads is not None:
        command.append(f"--threads={arguments.threads}")
    for sides in arguments.size:
        command += ["--size", *sides]
    status = subprocess.run(command, input=ppm.getbuffer()).returncode
    if status == -signal.SIGPIPE:
        sys.exit(128 + signal.SIGPIPE)
    if status < 0:
        sys.exit(f"the model was stopped: {signal.strsignal(-status)}")
    sys.exit(status)


if __name__ == "__main__":
    # Ctrl-C ends it quietly, as it does a C++ program.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with checked_output("vision_model"):
        main()
