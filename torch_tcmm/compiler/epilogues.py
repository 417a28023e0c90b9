"""Lists the ways in which a product could absorb the nodes that follow it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from torch_tcmm.compiler.formulas import find_activation
from torch_tcmm.compiler.nodes import before_reshapes, depends_on, passes_on, same_value
from torch_tcmm.compiler.product import Product
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import FUSIBLE_DTYPES, same_sizes, value_of

aten = torch.ops.aten


@dataclass(frozen=True)
class Fusion:
    """A product that computes the value of ``result``, and so replaces ``nodes``."""

    product: Product
    nodes: tuple[Node, ...]  # The product's own node is the first, and the result is the last
    preactivation: Node | None = None
    up_product: Node | None = None

    @property
    def result(self) -> Node:
        return self.nodes[-1]

    def absorbing(self, *nodes: Node, **changes: Any) -> "Fusion":
        wide = value_of(nodes[-1]).dtype != self.product.dtype
        product = replace(self.product, wide=wide, **changes)
        return replace(self, product=product, nodes=(*self.nodes, *nodes))


def fusions_of(node: Node, product: Product, settings: Settings) -> Iterator[Fusion]:
    """Each fusion, from the shortest. One that would leave a needed value behind is left out."""
    if product.coefficients or product.wide or product.dtype not in FUSIBLE_DTYPES:
        return
    for fusion in _candidates(Fusion(product, (node,)), settings):
        kept = {fusion.preactivation, fusion.up_product}
        needed = [n for n in fusion.nodes[:-1] if any(user not in fusion.nodes for user in n.users)]
        # Other users of z and of a @ up, such as the backward pass, can read the kept copies.
        sources = {before_reshapes(n, kept) for n in needed}
        if sources <= kept and not depends_on(fusion.product.inputs, sources):
            yield replace(fusion, product=replace(fusion.product, keep=bool(needed)))


def _candidates(bare: Fusion, settings: Settings) -> Iterator[Fusion]:
    linear = _with_bias(bare) or bare
    yield from _with_casts(linear)
    yield from _with_residual(linear)
    activated = _with_activation(linear)
    if activated:
        yield from _with_casts(activated)
        gated = _with_gate(activated, settings)
        if gated:
            yield from _with_casts(gated)


def _with_casts(fusion: Fusion) -> list[Fusion]:
    """The fusion, and then with each of the reshapes and casts that follow it."""
    found = [fusion]
    while (user := _only_user(fusion.result)) and passes_on(user, fusion.product.dtype):
        fusion = fusion.absorbing(user)
        found.append(fusion)
    return found


def _with_bias(bare: Fusion) -> Fusion | None:
    """Inductor takes the bias out of `addmm` when it could add it in the next kernel."""
    fusion, add, bias = _next_operation(bare, aten.add.Tensor)
    if not add or not bias or bare.product.addend:
        return None
    columns = value_of(bare.result).shape[-1:]
    is_bias = (
        same_sizes(value_of(bias).shape, columns)
        and same_sizes(value_of(fusion.result).shape[-1:], columns)
        and value_of(bias).dtype == value_of(add).dtype == bare.product.dtype
    )
    return fusion.absorbing(add, addend=bias) if is_bias else None


def _with_residual(linear: Fusion) -> list[Fusion]:
    fusion, add, residual = _next_operation(linear, aten.add.Tensor)
    if not add or not residual:
        return []
    added, product = value_of(residual), value_of(linear.nodes[0])
    fits = (
        # Waiting for a later one would keep the operands in memory.
        before_reshapes(residual) < linear.nodes[0]
        # It must be a view in the product's shape too.
        and same_sizes(added.shape, value_of(fusion.result).shape)
        and same_sizes(added.stride(), value_of(fusion.result).stride())
        and (product.dim() == 2 or same_sizes(added.shape, product.shape))
        and added.dtype in (linear.product.dtype, torch.float32)
    )
    return _with_casts(fusion.absorbing(add, residual=residual)) if fits else []


def _with_activation(linear: Fusion) -> Fusion | None:
    found = find_activation(linear.result, linear.product.dtype)
    if not found:
        return None
    name, nodes = found
    return replace(linear.absorbing(*nodes, activation=name), preactivation=linear.result)


def _with_gate(activated: Fusion, settings: Settings) -> Fusion | None:
    fusion, multiply, factor = _next_operation(activated, aten.mul.Tensor)
    if not multiply or not factor:
        return None
    gate, nodes = activated.product, [factor]
    while passes_on(nodes[0], gate.dtype):
        nodes.insert(0, nodes[0].all_input_nodes[0])
    up = Product.read(nodes[0], settings)
    is_gate = (
        up is not None
        and up.is_bare
        and up.options == gate.options
        and nodes[0] not in fusion.nodes
        and same_value(up.a, gate.a)
        and same_sizes(value_of(up.b).shape, value_of(gate.b).shape)
        and same_sizes(value_of(factor).shape, value_of(fusion.result).shape)
    )
    if not up or not is_gate:
        return None
    return replace(fusion.absorbing(*nodes, multiply, up=up.b), up_product=nodes[0])


def _next_operation(fusion: Fusion, target: Any) -> tuple[Fusion, Node | None, Node | None]:
    """Goes past reshapes and casts to a commutative ``target``, and finds its other tensor."""
    fusion = _with_casts(fusion)[-1]
    user = _only_user(fusion.result)
    if not user or user.target is not target or user.kwargs:
        return fusion, None, None
    others = [n for n in user.all_input_nodes if n is not fusion.result]
    is_tensor = others and isinstance(value_of(others[0]), torch.Tensor)
    return fusion, user, others[0] if is_tensor else None


def _only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None
