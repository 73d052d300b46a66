"""Finds a model's files. Needs huggingface_hub, and no PyTorch.

As a script, it prints the folder of the model that is named. Further arguments name the only files to download.
"""

import sys
from pathlib import Path

from huggingface_hub import snapshot_download

# A repository often holds the same weights in several more formats.
FILES = [
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*-of-*.safetensors",
]


def model_folder(name_or_folder: str, files: list[str] = FILES) -> Path:
    """A folder as it is, or else the folder of that model in the Hugging Face cache, downloaded if need be."""
    if Path(name_or_folder).is_dir():
        return Path(name_or_folder)
    try:
        return Path(snapshot_download(name_or_folder, allow_patterns=files))
    except Exception as error:  # those of the hub, of its HTTP client and of the disk have no other base in common
        raise SystemExit(f"{name_or_folder} is not a folder, and cannot be downloaded: {error}") from error


if __name__ == "__main__":
    print(model_folder(sys.argv[1], sys.argv[2:] or FILES))
