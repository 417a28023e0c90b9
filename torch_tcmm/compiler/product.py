"""A product in one of Inductor's graphs, as the arguments of a primitive."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import FUSIBLE_DTYPES, value_of

aten = torch.ops.aten


@dataclass(frozen=True)
class Product:
    """``activation(alpha * (a @ b) + beta * addend) * (a @ up) + residual``"""

    a: Node
    b: Node
    addend: Node | None = None
    up: Node | None = None
    residual: Node | None = None
    activation: str | None = None
    keep: bool = False
    wide: bool | None = None
    coefficients: dict[str, Any] = field(default_factory=dict)  # Those of alpha and beta not 1
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, node: Node, settings: Settings) -> "Product | None":
        """The product that ``node`` computes, if it is ATen's or a plain one of ours."""
        operands: tuple[Any, ...]
        options = settings.keywords()
        if node.target in (aten.mm.default, aten.bmm.default):
            operands = node.args
        elif node.target in (aten.addmm.default, aten.baddbmm.default):
            operands = (*node.args[1:], node.args[0])
        elif node.target is ops._product.default:
            operands = node.args
            options = {name: node.kwargs.get(name) for name in options}
        else:
            return None
        if value_of(operands[0]).dtype not in (*FUSIBLE_DTYPES, torch.float64):
            return None
        given = {name: node.kwargs.get(name, 1) for name in ("alpha", "beta")}
        coefficients = {name: value for name, value in given.items() if value != 1}
        wide: Any = node.kwargs.get("wide")
        tensors: dict[str, Any] = dict(zip(("a", "b", "addend"), operands, strict=False))
        return cls(**tensors, wide=wide, coefficients=coefficients, options=options)

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = value_of(self.a).dtype
        return dtype

    @property
    def is_bare(self) -> bool:
        """Whether a product that was read is only ``a @ b``, in its operands' dtype."""
        return not (self.addend or self.coefficients or self.wide)

    @property
    def inputs(self) -> tuple[Node | None, ...]:
        """In the order of ``_fused``."""
        return self.a, self.b, self.up, self.addend, self.residual

    def fused_keywords(self) -> dict[str, Any]:
        return {"activation": self.activation, "keep": self.keep, "wide": self.wide, **self.options}
