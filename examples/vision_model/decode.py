"""Decodes an image file to what a viewer would show: upright, on white, in 8-bit RGB. Colour profiles are ignored."""

import warnings
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError


def with_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow narrows deep colours as it reads them, but would clip deep greys at 255."""
    if image.mode == "F":
        white = 1
    elif image.mode.startswith("I"):
        white, image = 65535, image.convert("I")
    else:
        return image
    least, most = image.getextrema()
    if not 0 <= least <= most <= white:
        raise ValueError(f"its greys must run from 0 to {white}, got {least} to {most}")
    return image.point(lambda level: level * (255 / white) + 0.5).convert("L")


def on_white(image: Image.Image) -> Image.Image:
    """The colour under a transparent pixel is arbitrary, and often as black as the drawing beside it."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def decode(path: Path) -> Image.Image:
    """Of an animation, the first frame. Ends the script with the cause if it cannot."""
    # The largest phone cameras pass Pillow's first limit. Its second, at twice the pixels, stays an error.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and then scrambles one that is stored sideways.
        with path.open("rb") as file, Image.open(file) as image:
            return on_white(with_eight_bits(ImageOps.exif_transpose(image))).convert("RGB")
    except UnidentifiedImageError:
        cause = "it is damaged, or in a format that Pillow lacks, such as HEIC or SVG; save it as JPEG or PNG"
    except Exception as error:  # Pillow's decoders raise many types, with no other base in common
        cause = getattr(error, "strerror", None) or str(error)
    raise SystemExit(f"{path}: cannot read the image: {cause}")
