"""The widths of real mixtures of experts, and the grouped products that they make."""

import random
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import torch

from bench.shapes import Shape


class Mixture(NamedTuple):
    experts: int
    top: int  # The experts that each token visits
    hidden: int
    inner: int


MIXTURES = {
    "Mixtral-8x7B": Mixture(8, 2, 4096, 14336),
    "Phi-3.5-MoE": Mixture(16, 2, 4096, 6400),
    "gpt-oss-20b": Mixture(32, 4, 2880, 2880),
    "Qwen1.5-MoE": Mixture(60, 4, 2048, 1408),
    "DeepSeek-V2-Lite": Mixture(64, 6, 2048, 1408),
    "OLMoE": Mixture(64, 8, 2048, 1024),
    "Qwen3-30B-A3B": Mixture(128, 8, 2048, 768),
    "GLM-4.5-Air": Mixture(128, 8, 4096, 1408),
    "Qwen3-235B-A22B": Mixture(128, 8, 4096, 1536),
    "DeepSeek-V2": Mixture(160, 6, 5120, 1536),
}

# The dimensions of `a` and `b`, for x of t by k and a weight of g by n by k
FORMS = {
    "forward": ("tk", "gkn"),
    "dgrad": ("tn", "gnk"),
    "wgrad": ("nt", "tk"),
    "columns": ("gnk", "kt"),
}
TRAINING = (("forward", "NT"), ("dgrad", "NN"), ("wgrad", "TN"))
RAGGED_AND_CONTIGUOUS = (("columns", "NT"), ("forward", "TT"), ("wgrad", "NT"))
PEERS_MULTIPLE = 8  # Of each group's size, where the ragged dimension is contiguous


@dataclass(frozen=True)
class Groups:
    """`rows` inputs of width `k`, divided among `count` weights with `n` outputs."""

    count: int
    rows: int
    n: int
    k: int
    skew: float = 0.5  # The standard deviation of the logarithm of a group's share

    def dense(self, dtype: str) -> Shape:
        """The product that has the same arithmetic."""
        return Shape(dtype, "NT", 1, self.rows, self.n, self.k)

    def elements(self, weights: int) -> int:
        """Of the input, the output and so many of the weights."""
        return self.rows * (self.n + self.k) + weights * self.n * self.k

    def sizes(self) -> list[int]:
        """Each row picks its group at random, by log-normal shares. The shape is the seed."""
        source = random.Random(f"{self.count} {self.rows} {self.n} {self.k}")
        shares = [source.lognormvariate(0, self.skew) for _ in range(self.count)]
        picks = Counter(source.choices(range(self.count), shares, k=self.rows))
        return [picks[group] for group in range(self.count)]


@dataclass(frozen=True)
class GroupedCall:
    """`form` names one of FORMS. A T in `layout` makes that operand a transposed view."""

    form: str
    layout: str
    dtype: str
    groups: Groups

    def __str__(self) -> str:
        g = self.groups
        return f"{self.form} {self.dtype} {self.layout} {g.count}x{g.rows}x{g.n}x{g.k}"

    @property
    def torch_dtype(self) -> torch.dtype:
        return self.groups.dense(self.dtype).torch_dtype

    def sizes(self) -> list[int]:
        sizes = self.groups.sizes()
        if (self.form, self.layout) in TRAINING:
            return sizes
        return [max(round(size / PEERS_MULTIPLE), 1) * PEERS_MULTIPLE for size in sizes]


def grouped_calls(
    kinds: tuple[tuple[str, str], ...], dtype: str, shapes: list[Groups]
) -> list[GroupedCall]:
    return [GroupedCall(*kind, dtype, groups) for groups in shapes for kind in kinds]
