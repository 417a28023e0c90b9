"""A product as a program calls it: the function, its epilogue, its precision and its data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_tcmm
from bench.shapes import Shape


class Inputs(NamedTuple):
    """The operands, as matrices, and what is added to their product."""

    a: Tensor
    b: Tensor
    c: Tensor | None = None
    bias: Tensor | None = None


@dataclass(frozen=True)
class Form:
    """A PyTorch function. tcmm runs it under `override()`, unless only `direct` can fuse it."""

    function: Callable[..., Tensor] = torch.matmul
    arguments: Callable[[Inputs], tuple[Tensor | None, ...]] = lambda x: (x.a, x.b)
    direct: Callable[..., Tensor] | None = None
    has_c: bool = False
    has_bias: bool = False
    broadcasts: bool = False  # Each matrix of a's batch meets each of b's
    out_dtype: torch.dtype | None = None


FORMS = {
    "matmul": Form(),
    "linear": Form(F.linear, lambda x: (x.a, x.b.T, x.bias), has_bias=True),
    # A layer's input and weight gradients, as autograd computes them
    "dgrad": Form(torch.mm),
    "wgrad": Form(torch.mm),
    "addmm": Form(torch.addmm, lambda x: (x.c, x.a, x.b), has_c=True),
    "addmm_": Form(Tensor.addmm_, lambda x: (x.c, x.a, x.b), has_c=True),
    "residual": Form(
        lambda x, weight, bias, residual: F.linear(x, weight, bias).add_(residual),
        lambda x: (x.a, x.b.T, x.bias, x.c),
        direct=torch_tcmm.linear,
        has_c=True,
        has_bias=True,
    ),
    "wide": Form(partial(torch.mm, out_dtype=torch.float32), out_dtype=torch.float32),
    "dot": Form(torch.dot, lambda x: (x.a[0], x.b[:, 0])),
    "matvec": Form(arguments=lambda x: (x.a, x.b[:, 0])),
    "vecmat": Form(arguments=lambda x: (x.a[0], x.b)),
    "broadcast": Form(broadcasts=True),
}


@dataclass(frozen=True)
class ProductCall:
    """`form` names one of FORMS, and `data` is "normal" or one of `inputs.POSITIVE_DATA`.

    A `precision` of "tf32" turns PyTorch's setting on, for both sides. Any other is tcmm's option.
    """

    form: str
    shape: Shape
    precision: str | None = None
    data: str = "normal"

    def __str__(self) -> str:
        words = [self.form, str(self.shape), self.precision, self.data != "normal" and self.data]
        return " ".join(word for word in words if word)

    @property
    def flops(self) -> int:
        return self.shape.flops * self._repeats

    @property
    def bytes_moved(self) -> int:
        form, shape = FORMS[self.form], self.shape
        dtype = form.out_dtype or shape.torch_dtype
        further_outputs = self._repeats - 1 + form.has_c
        output = shape.batch * shape.m * shape.n * dtype.itemsize
        return shape.bytes_moved(dtype) + further_outputs * output

    @property
    def _repeats(self) -> int:
        return self.shape.batch if FORMS[self.form].broadcasts else 1


def layer(dtype: str, rows: int, n: int, k: int, precision: str | None = None) -> list[ProductCall]:
    """The three products of training a linear layer with `k` inputs and `n` outputs."""
    return [
        ProductCall("linear", Shape(dtype, "NT", 1, rows, n, k), precision),
        ProductCall("dgrad", Shape(dtype, "NN", 1, rows, k, n), precision),
        ProductCall("wgrad", Shape(dtype, "TN", 1, n, k, rows), precision),
    ]
