"""The ways to scale fp8 operands, and the calls of the `float8` group."""

import math
from dataclasses import dataclass

import torch

from bench.shapes import Shape

BLOCK = 128
ALL = 0  # As the extent of a tile: the whole dimension

Tile = tuple[int, int]  # The lines that share a scale, and how far along K

# The tiles of `a` and of `b`
SCALINGS: dict[str, tuple[Tile, Tile]] = {
    "tensor": ((ALL, ALL), (ALL, ALL)),
    "row": ((1, ALL), (1, ALL)),
    "block": ((1, BLOCK), (BLOCK, BLOCK)),
    "1x128": ((1, BLOCK), (1, BLOCK)),
    "128x128": ((BLOCK, BLOCK), (BLOCK, BLOCK)),
}
USUAL_SCALINGS = ("tensor", "row", "block")

# cuBLAS needs each line of block scales to be a multiple of 16 bytes.
PEERS_SCALES_IN_LINE = 4


def scale_shape(tile: Tile, lines: int, k: int) -> tuple[int, int]:
    return math.ceil(lines / (tile[0] or lines)), math.ceil(k / (tile[1] or k))


def spread(scale: torch.Tensor, tile: Tile, lines: int, k: int) -> torch.Tensor:
    """The scale of each element of an operand of `lines` by `k`, up to broadcasting."""
    for dim, extent in enumerate(tile):
        scale = scale.repeat_interleave(extent or 1, dim)
    return scale[:lines, :k]


def suits_block_scales(n: int, k: int) -> bool:
    """Whether torch._scaled_mm takes such a weight under every scaling."""
    return n % BLOCK == 0 and k % (PEERS_SCALES_IN_LINE * BLOCK) == 0


@dataclass(frozen=True)
class ScaledCall:
    """A row-major `a` by a column-major e4m3 `b`, the one layout that torch._scaled_mm takes."""

    scaling: str
    m: int
    n: int
    k: int
    bias: bool = False
    fast: bool = False
    a_dtype: torch.dtype = torch.float8_e4m3fn

    def __str__(self) -> str:
        extras = {"bias": self.bias, "fast": self.fast, "e5m2": self.a_dtype == torch.float8_e5m2}
        words = [word for word, is_on in extras.items() if is_on]
        return " ".join([self.scaling, f"{self.m}x{self.n}x{self.k}", *words])

    @property
    def shape(self) -> Shape:
        return Shape("float8_e4m3fn", "NT", 1, self.m, self.n, self.k)


def scaled_calls(scalings: tuple[str, ...], sizes: list[tuple[int, int, int]]) -> list[ScaledCall]:
    """Each size under each scaling. Under block scales, M is rounded up as the peer needs."""

    def rows(scaling: str, m: int) -> int:
        return m + -m % PEERS_SCALES_IN_LINE if SCALINGS[scaling][0] == (1, BLOCK) else m

    calls = [ScaledCall(name, rows(name, m), n, k) for m, n, k in sizes for name in scalings]
    return list(dict.fromkeys(calls))


@dataclass(frozen=True)
class TrainedLayer:
    """A bf16 linear layer with `k` inputs and `n` outputs, forward and backward."""

    tokens: int
    n: int
    k: int
    bias: bool = False

    def __str__(self) -> str:
        return f"layer {self.tokens}x{self.n}x{self.k}" + " bias" * self.bias

    @property
    def shape(self) -> Shape:
        return Shape("bfloat16", "NT", 1, self.tokens, self.n, self.k)
