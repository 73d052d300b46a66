"""What a row of a table times, and the check that comes first."""

from collections.abc import Callable
from dataclasses import dataclass

from limits import Limit
from timing import Call
from torch import Tensor


@dataclass(frozen=True)
class Form:
    """One way in which a library does the work."""

    call: Callable[[], Tensor]
    rounding: float = 0  # what it gives up beyond float arithmetic, as a share of the answer's largest element


@dataclass(frozen=True)
class Race:
    """Contenders that have been shown to agree. A peer's name is its library, a colon and its form."""

    ours: Call
    peers: dict[str, Call]
    limits: list[Limit]  # the slowest binds
    in_float: Call | None = None  # posenc on the same shape in float, where the row is compared with that


def require_agreement(name: str, answer: Tensor, expected: Tensor, tolerance: float) -> None:
    difference = (answer.double() - expected.double()).abs().max().item()
    if not difference <= tolerance:
        raise SystemExit(f"{name} is off by {difference:.2g}, more than {tolerance:.2g}")
