"""The products that are measured: the classes in shapes.csv, and the random sweep."""

import csv
import random
from dataclasses import dataclass
from pathlib import Path

import torch

LAYOUTS = ("NN", "NT", "TN", "TT")
SWEEP_PRODUCTS = 300
SWEEP_LARGEST_SIDE = 16384


@dataclass(frozen=True)
class Shape:
    """`batch` products of M x K by K x N. A T in `layout` makes that operand a transposed view."""

    dtype: str
    layout: str
    batch: int
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        batch = f"{self.batch}x" if self.batch > 1 else ""
        return f"{self.dtype} {self.layout} {batch}{self.m}x{self.n}x{self.k}"

    @property
    def torch_dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.dtype)
        return dtype

    @property
    def flops(self) -> int:
        per_term = 8 if self.torch_dtype.is_complex else 2
        return per_term * self.batch * self.m * self.n * self.k

    def bytes_moved(self, out_dtype: torch.dtype) -> int:
        """The least memory traffic: each operand is read once and the output written once."""
        inputs = (self.m + self.n) * self.k * self.torch_dtype.itemsize
        return self.batch * (inputs + self.m * self.n * out_dtype.itemsize)


def shape_class(name: str) -> list[Shape]:
    with Path(__file__).with_name("shapes.csv").open() as file:
        return [
            Shape(dtype, layout, *map(int, sizes))
            for kind, dtype, layout, *sizes in csv.reader(file)
            if kind == name
        ]


def sweep(seed: int) -> list[Shape]:
    """Log-uniform M, N and K in random layouts. Every second product has multiples of 64."""
    generator = random.Random(seed)
    shapes = []
    for index in range(SWEEP_PRODUCTS):
        sides = [round(SWEEP_LARGEST_SIDE ** generator.random()) for _ in "mnk"]
        if index % 2:
            sides = [side + -side % 64 for side in sides]
        shapes.append(Shape("bfloat16", generator.choice(LAYOUTS), 1, *sides))
    return shapes
