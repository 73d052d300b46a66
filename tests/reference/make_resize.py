"""Stores what PyTorch's interpolate makes of small seeded tables, in float64, with every option of resize_grid.

README.md beside this file describes the result.
"""

import argparse
import itertools
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

WIDTH = 2
# The rows and columns of a table, and those of its result.
SHAPES = [
    ((4, 3), (7, 8)),
    ((3, 2), (6, 6)),
    ((14, 17), (5, 3)),
    ((8, 9), (4, 3)),
    ((11, 3), (2, 7)),
    ((4, 6), (4, 5)),
    ((3, 4), (3, 4)),
    ((5, 7), (1, 1)),
    ((6, 1), (4, 1)),
    ((1, 5), (3, 8)),
    ((1, 1), (2, 3)),
]


def as_two_floats(exact: Tensor) -> Tensor:
    """The tests' reader has no float64. The sum of these two keeps 48 bits of it."""
    return torch.stack([exact.float(), (exact - exact.float()).float()]).contiguous()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "resize", metavar="FOLDER")
    out = parser.parse_args().out
    torch.manual_seed(0)
    tensors = {}
    for (rows, columns), size in SHAPES:
        case = f"{rows}x{columns} to {size[0]}x{size[1]}"
        # From -1 to 1, and exact in every element type.
        table = torch.randint(-128, 129, (rows, columns, WIDTH)) / 128
        tensors[f"{case}/table"] = table
        for mode, align_corners, antialias in itertools.product(("bicubic", "bilinear"), (False, True), (False, True)):
            resized = torch.nn.functional.interpolate(
                table.double().permute(2, 0, 1)[None], size, mode=mode, align_corners=align_corners, antialias=antialias
            )
            options = mode + " align_corners" * align_corners + " antialias" * antialias
            tensors[f"{case}/{options}"] = as_two_floats(resized[0].permute(1, 2, 0))
    out.mkdir(parents=True, exist_ok=True)
    save_file(tensors, out / "cases.safetensors", {"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()
