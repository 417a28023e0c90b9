"""A call with its right results, and the check of one against the other."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import torch

import torch_tcmm
from tests.support.case import Outcome
from tests.support.tensors import POISON, fenced_allocations


class Expected(NamedTuple):
    value: torch.Tensor  # In the widest dtype of its kind
    dtype: torch.dtype
    bound: torch.Tensor | None = None  # None asks for the value rounded to `dtype`, bit for bit


class Trial(NamedTuple):
    call: Callable[[], list[torch.Tensor]]
    expected: list[Expected]

    def run(self):
        """Does not wait for the GPU. Several results are judged as one vector."""
        first = self.expected[0]
        fence = fenced_allocations(first.value.numel() * first.dtype.itemsize)
        with (
            fence if first.value.is_cuda else contextlib.nullcontext([]) as guards,
            torch_tcmm.record() as products,
        ):
            results = self.call()
        judged = [_judged(*pair) for pair in zip(results, self.expected, strict=True)]
        verdict = judged[0] if len(judged) == 1 else map(_joined, zip(*judged, strict=True))
        stray_bytes = (torch.cat(guards) != POISON).sum() if guards else 0
        return Outcome([p.plan for p in products if p.plan], *verdict, stray_bytes)


def _joined(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def _judged(result, expected):
    """The result, the right one, and where the first is wrong."""
    value, dtype, bound = expected
    if (result.shape, result.dtype) != (value.shape, dtype):
        raise AssertionError(f"returned {result.dtype} {tuple(result.shape)}")
    got = result.detach().to(value.dtype, copy=True)  # Frees the fenced memory
    if bound is None:
        value = value.to(dtype).to(value.dtype)
        return got, value, got != value
    return got, value, ~((got - value).abs() <= bound)
