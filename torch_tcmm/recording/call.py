"""A call as the library records it. csrc/ops/recording/json.cpp writes the text."""

import json
from dataclasses import dataclass
from typing import Any

import torch

from torch_tcmm.plans import Plan

DIRECT = "tcmm"  # The operator's name for any call to torch.ops.tcmm


@dataclass(frozen=True)
class Layout:
    """All that a kernel's speed depends on in a tensor. `offset` is from a 16-byte boundary."""

    dtype: torch.dtype
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    conjugated: bool

    @property
    def span(self) -> int:
        """The elements of the smallest storage that holds it."""
        steps = zip(self.sizes, self.strides, strict=True)
        return self.offset + 1 + sum(max(size - 1, 0) * stride for size, stride in steps)


@dataclass(frozen=True)
class Call:
    """`activation(alpha * (a @ b) + beta * addend) * (a @ up) + residual`, and who ran it.

    A coefficient is 0, 1, or 2 for any other value. `keeps` says that the pre-activation was also
    written, for a backward pass. `sequel` says what else the operator did with the product.
    """

    operator: str
    device: int
    tensors: dict[str, Layout]
    in_place: bool
    alpha: int
    beta: int
    keeps: bool
    pytorch_tf32: bool
    precision: str
    batch_invariant: bool
    forced_kernel: str | None = None
    activation: str | None = None
    sequel: str | None = None
    out_dtype: torch.dtype | None = None
    plan: Plan | None = None
    why_pytorch: str = ""


def _with_python_types(members: dict[str, Any]) -> dict[str, Any]:
    for key, value in members.items():
        if isinstance(value, list):
            members[key] = tuple(value)
        elif key.endswith("dtype"):
            members[key] = getattr(torch, value)
    return members


def parse_call(text: str) -> Call:
    members = json.loads(text, object_hook=_with_python_types, strict=False)
    members["tensors"] = {role: Layout(**layout) for role, layout in members["tensors"].items()}
    if "plan" in members:
        members["plan"] = Plan(**members["plan"])
    return Call(**members)
