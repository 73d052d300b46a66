"""What the study trains and measures."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

SCALINGS = {"none": "no scaling", "pi": "Position Interpolation", "ntk": "NTK", "yarn": "YaRN"}

EXTENSION = 4  # the extended length over the trained one
REACH = 8  # the tested length over the trained one
BINS = 4  # in one trained length


@dataclass(frozen=True)
class Settings:
    """All that decides a run's result, but its encoding and its seed."""

    text_sha256: str
    trained_length: int
    layers: int
    d_model: int
    heads: int
    d_ff: int
    batch: int
    steps: int
    growth: float
    rate: float
    tuning_steps: int
    tuning_rate: float
    windows: int

    def __post_init__(self) -> None:
        if self.trained_length % BINS:
            raise ValueError(f"--trained-length must be a multiple of {BINS}, got {self.trained_length}")
        if not 0 <= self.growth < 1:
            raise ValueError(f"--growth must be at least 0 and below 1, got {self.growth}")
        if self.batch % EXTENSION:
            raise ValueError(f"--batch must be a multiple of {EXTENSION}, got {self.batch}")
        if self.d_model % (2 * self.heads):
            raise ValueError(f"--d-model must be a multiple of twice --heads, {2 * self.heads}, got {self.d_model}")

    @property
    def extended_length(self) -> int:
        return EXTENSION * self.trained_length

    @property
    def tested_length(self) -> int:
        return REACH * self.trained_length

    @property
    def held_out(self) -> int:
        """The last bytes of the text, which no model trains on."""
        return self.windows * self.trained_length

    def step_work(self, length: int) -> float:
        return 3 * self.batch * self.trained_length * self._token_work(length)

    @property
    def window_work(self) -> float:
        return self.tested_length * self._token_work(self.tested_length)

    def _token_work(self, length: int) -> float:
        """Roughly, for the time left: a forward pass spends as long on attention as on the rest at 8 x d_model."""
        return 1 + length / (8 * self.d_model)


class Variant(NamedTuple):
    """A model that is measured, once for each seed."""

    encoding: str
    trained_length: int
    scaling: str = "none"
    tuning_steps: int = 0


def extensions(settings: Settings, tuning_steps: int) -> list[Variant]:
    return [Variant("rope", settings.trained_length, scaling, tuning_steps) for scaling in SCALINGS]


@dataclass(frozen=True)
class Run:
    """One training from scratch. That of RoPE at the trained length goes on to extend its model."""

    settings: Settings
    encoding: str
    length: int
    seed: int

    @property
    def label(self) -> str:
        return f"{self.encoding} at {self.length:,}, seed {self.seed}"

    @property
    def extends(self) -> bool:
        return self.encoding == "rope" and self.length == self.settings.trained_length

    @property
    def steps(self) -> int:
        """A model that is long from the start sees as many tokens as a short one does with its fine-tuning."""
        s = self.settings
        return s.steps if self.length == s.trained_length else s.steps + s.tuning_steps

    @property
    def variants(self) -> list[Variant]:
        if self.extends:
            return extensions(self.settings, 0) + extensions(self.settings, self.settings.tuning_steps)
        return [Variant(self.encoding, self.length)]

    @property
    def work(self) -> float:
        s = self.settings
        tuning = len(SCALINGS) * s.tuning_steps * s.step_work(s.extended_length) if self.extends else 0
        return self.steps * s.step_work(self.length) + tuning + len(self.variants) * s.windows * s.window_work

    @property
    def flags(self) -> list[str]:
        s = self.settings
        flags: dict[str, object] = {
            "encoding": self.encoding,
            "seed": self.seed,
            "layers": s.layers,
            "d-model": s.d_model,
            "heads": s.heads,
            "d-ff": s.d_ff,
            "step-tokens": s.batch * s.trained_length,
            "length": self.length,
            "steps": self.steps,
            "growing-steps": round(s.growth * s.steps) if self.length == s.trained_length else 0,
            "rate": s.rate,
            "tested-length": s.tested_length,
            "windows": s.windows,
            "stride": s.trained_length,
        }
        if self.extends:
            flags |= {"tuning-length": s.extended_length, "tuning-steps": s.tuning_steps, "tuning-rate": s.tuning_rate}
        return [f"--{name}={value}" for name, value in flags.items()]


def plan(settings: Settings, encodings: list[str], seeds: list[int]) -> list[Run]:
    """The longest first within a seed, so that the last jobs end together."""
    models = [(encoding, settings.trained_length) for encoding in encodings]
    if "rope" in encodings:
        models.append(("rope", settings.extended_length))
    runs = [Run(settings, encoding, length, seed) for seed in seeds for encoding, length in models]
    return sorted(runs, key=lambda run: (run.seed, -run.work))


def byte_pair_loss(text: bytes, held_out: int) -> float:
    """The held-out loss of a table of smoothed counts that sees one byte. A model needs attention to do much better."""
    trained, smoothing = text[:-held_out], 0.01
    pairs, firsts = Counter(pairwise(trained)), Counter(trained[:-1])
    return -fmean(
        math.log((pairs[first, second] + smoothing) / (firsts[first] + 256 * smoothing))
        for first, second in pairwise(text[-held_out:])
    )
