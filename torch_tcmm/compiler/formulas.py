"""Recognises an activation or its slope by its values, however a model or Inductor spells it.

The nodes are run on a few thousand numbers in float64, and the result is compared with each curve.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from torch_tcmm.activations import activate
from torch_tcmm.compiler.nodes import before_reshapes, passes_on
from torch_tcmm.compiler.values import same_sizes, value_of

aten = torch.ops.aten

# A function made of these has no corners, so it cannot follow a curve at every probe and leave it
# between them, as one with a clamp or a `where` could.
_SMOOTH = (
    *(aten.add, aten.sub, aten.mul, aten.div, aten.neg, aten.reciprocal, aten.pow),
    *(aten.exp, aten.erf, aten.tanh, aten.sigmoid),
)
_MOST_NODES = 64
_TOLERANCE = 1e-7  # About float32's rounding


@dataclass(frozen=True)
class Probes:
    """Numbers for z, and unrelated ones for a gradient and for the gate's other factor."""

    z: Tensor
    grad: Tensor
    up: Tensor
    activations: dict[str, Tensor]
    slopes: dict[str, Tensor]


@cache
def probes() -> Probes:
    near = torch.linspace(0.01, 12, 400, dtype=torch.float64, device="cpu")
    sizes = torch.cat([near, 10 ** (near - 6)])
    z = torch.cat([-sizes, sizes])
    index, ones = torch.arange(len(z), dtype=z.dtype, device="cpu"), torch.ones_like(z)
    slopes = {
        "gelu": aten.gelu_backward(ones, z),
        "gelu_tanh": aten.gelu_backward(ones, z, approximate="tanh"),
        "silu": aten.silu_backward(ones, z),
    }
    # Factors from 1e-13 to 1e13, so that a soft clip of either cannot pass for none.
    grad, up = (
        index.mul(rate).cos().sign() * index.mul(1 + rate).sin().mul(30).exp() for rate in (1, 2)
    )
    return Probes(z, grad, up, {name: activate(name, z) for name in slopes}, slopes)


def name_of_curve(values: Tensor | None, curves: dict[str, Tensor], scale: Any) -> str | None:
    """Which curve ``values`` follows, to within a tolerance of ``scale``."""
    for name, curve in curves.items():
        if values is not None and ((values - curve).abs() <= _TOLERANCE * abs(scale)).all():
            return name
    return None


class Formulas:
    """The smooth, element-wise nodes around a product of ``dtype``."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def after(self, source: Node) -> list[Node]:
        """Those that depend on ``source``, in the graph's order."""
        found = [source]
        for node in found:
            if len(found) < _MOST_NODES:
                found += (n for n in node.users if n not in found and self._arguments(n))
        return sorted(found[1:])

    def before(self, result: Node, ends: Iterable[Node]) -> tuple[list[Node], list[Node]]:
        """The nodes that make up ``result``, and the leaves that they read, each in order."""
        found = [result]
        inner: list[Node] = []
        for node in found:
            if node not in ends and len(inner) < _MOST_NODES and self._arguments(node):
                inner.append(node)
                found += (n for n in dict.fromkeys(self._arguments(node)) if n not in found)
        return sorted(inner), sorted(set(found) - set(inner))

    def evaluate(self, result: Node, leaves: dict[Node, Tensor]) -> Tensor | None:
        """None if ``result`` also reads some other leaf."""
        inner, needed = self.before(result, leaves)
        if not leaves.keys() >= set(needed):
            return None
        values = dict(leaves)
        for node in inner:
            if passes_on(node, self._dtype):
                values[node] = values[node.all_input_nodes[0]]
            else:
                operator: Any = node.target
                values[node] = operator(*map_arg(node.args, values.__getitem__), **node.kwargs)
        return values[result]

    def _arguments(self, node: Node) -> list[Node]:
        """Empty unless the node is one of these. Nothing in it may broadcast, or be symbolic."""
        if passes_on(node, self._dtype):
            return node.all_input_nodes[:1]
        if getattr(node.target, "overloadpacket", None) not in _SMOOTH:
            return []
        result = value_of(node)
        is_smooth = "rounding_mode" not in node.kwargs and all(
            isinstance(value, Tensor)
            and value.is_floating_point()
            and same_sizes(value.shape, result.shape)
            for value in map(value_of, node.all_input_nodes)
        )
        return node.all_input_nodes if is_smooth else []


def find_activation(z: Node, dtype: torch.dtype) -> tuple[str, list[Node]] | None:
    """An activation of ``z``: its name, and its nodes with the result last."""
    formulas, probe = Formulas(dtype), probes()
    for node in (z, *formulas.after(z)):
        name = name_of_curve(formulas.evaluate(node, {z: probe.z}), probe.activations, probe.z)
        if name:
            return name, formulas.before(node, [z])[0]
        for user in node.users:
            if user.target is aten.relu.default and before_reshapes(node, [z]) is z:
                return "relu", [*formulas.before(node, [z])[0], user]
    return None
