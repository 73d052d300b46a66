"""Stores transformers' logits at several sizes for tiny seeded ViTs, which it makes, and for a real one.

README.md beside this file describes the result.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

VIT = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 3}
LABELS = {index: f"shape {index}" for index in range(11)}
# For each, the settings of the model and those of its image processor.
TINY: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "vit": (VIT | {"image_size": 16, "patch_size": 4, "id2label": LABELS}, {}),
    "vit_varied": (
        VIT | {"image_size": 10, "patch_size": 3, "qkv_bias": False, "head_dim": 6, "layer_norm_eps": 0.01},
        {"resample": 3, "rescale_factor": 0.005, "image_mean": [0.3, 0.5, 0.8], "image_std": [0.6, 0.2, 0.4]},
    ),
}
REAL = "google/vit-base-patch16-224"

Size = tuple[int, int]  # width and height
TINY_IMAGE = (23, 17)
TINY_SIZES = [(28, 20), (8, 32), (26, 14), (4, 4)]
REAL_IMAGE = (500, 333)
REAL_SIZES = [(224, 224), (384, 384), (320, 176)]


def rings(width: int, height: int) -> Image.Image:
    """Rings on a chequered ground, in whole numbers, so that tests/models/vit_answers.hpp can draw the same."""
    y, x, colour = np.indices((height, width, 3))
    u, v = 256 * x // width, 256 * y // height
    levels = ((u - 128) ** 2 + (v - 100) ** 2) // (16 + 8 * colour) + 64 * ((u // 32 + v // 32) % 2)
    return Image.fromarray((levels % 256).astype(np.uint8))


def resized(image: Image.Image, size: Size, resample: int) -> Image.Image:
    """The processor's resize, but that a tie between two levels goes up. Pillow's 22-bit weights tip it either way."""
    mode = Image.Resampling(resample).name.lower()
    for width, height in ((size[0], image.height), size):
        levels = torch.from_numpy(np.array(image)).double().permute(2, 0, 1)[None]
        exact = torch.nn.functional.interpolate(levels, (height, width), mode=mode, antialias=True)
        exact = exact[0].permute(1, 2, 0).float().double().clamp(0, 255).numpy()
        # Each of Pillow's weights is off by at most 2^-23, and there are fewer than 32.
        if abs(exact - np.array(image.resize((width, height), resample))).max() > 0.5 + 32 * 255 * 2**-23:
            raise SystemExit(f"in resizing to {width}x{height}, Pillow differs by more than rounding")
        image = Image.fromarray(np.floor(exact + 0.5).astype(np.uint8))
    return image


def save_answers(
    source: Path | str, image: Image.Image, sizes: list[Size], path: Path, metadata: dict[str, str]
) -> None:
    model = transformers.ViTForImageClassification.from_pretrained(source, dtype=torch.float32)
    processor = transformers.ViTImageProcessorPil.from_pretrained(source)
    runs = []
    for width, height in sizes:
        inputs = processor(resized(image, (width, height), processor.resample), do_resize=False, return_tensors="pt")
        other_size = not width == height == model.config.image_size
        logits = model(**inputs, interpolate_pos_encoding=other_size).logits[0].numpy()
        runs.append({"width": width, "height": height, "logits": [float(str(logit)) for logit in logits]})
    versions = {"transformers": transformers.__version__, "torch": torch.__version__, "pillow": Image.__version__}
    path.write_text(json.dumps(metadata | versions | {"runs": runs}) + "\n")


def make_tiny(name: str, image: Image.Image, folder: Path) -> None:
    settings, processing = TINY[name]
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**settings))
    torch.manual_seed(0)
    # With the usual small weights, a wrongly resized table would pass.
    for key, weight in model.named_parameters():
        weight.normal_(mean=1 if weight.ndim == 1 and key.endswith("weight") else 0, std=0.3)
    model.to(torch.bfloat16).save_pretrained(folder)
    side = settings["image_size"]
    transformers.ViTImageProcessorPil(size={"width": side, "height": side}, **processing).save_pretrained(folder)
    save_answers(folder, image, [(side, side), *TINY_SIZES], folder / "answers.json", {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "vits", metavar="FOLDER")
    out = parser.parse_args().out
    torch.set_grad_enabled(False)
    image = rings(*TINY_IMAGE)
    for name in TINY:
        make_tiny(name, image, out / name)
    image.save(out / "rings.ppm")
    revision = Path(hf_hub_download(REAL, "config.json")).parent.name
    save_answers(REAL, rings(*REAL_IMAGE), REAL_SIZES, out / "real_vit.json", {"model": REAL, "revision": revision})


if __name__ == "__main__":
    main()
