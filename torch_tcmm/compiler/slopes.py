"""Moves an activation's or a gate's backward pass into the product that gives its gradient."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import torch
from torch.fx import Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.formulas import Formulas, name_of_curve, probes
from torch_tcmm.compiler.nodes import CAST, RESHAPE, is_generated
from torch_tcmm.compiler.product import Product
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import same_sizes, value_of
from torch_tcmm.compiler.writer import Writer


@dataclass(frozen=True)
class Slope:
    """``z_grad = product * up * activation'(z)`` and ``up_grad = product * activation(z)``"""

    activation: str
    z: Node
    up: Node | None
    z_grad: Node
    up_grad: Node | None

    @property
    def results(self) -> list[Node]:
        return [self.z_grad, *filter(None, [self.up_grad])]


def fuse_slope(node: Node, product: Product, settings: Settings) -> bool:
    """Returns whether it has replaced the product."""
    if not product.is_bare or value_of(node).dim() != 2:
        return False
    formulas = Formulas(product.dtype)
    slope = next(_slopes_after(node, formulas), None)
    if slope is None:
        return False
    nodes = {n for result in slope.results for n in formulas.before(result, [node])[0]}
    replaced = [node, *(n for n in formulas.after(node) if n in nodes)]
    place = min(slope.results)
    is_possible = all(
        n in slope.results or all(user in replaced for user in n.users) for n in replaced
    ) and all(saved < place for saved in (slope.z, slope.up) if saved)
    operands = value_of(product.a), value_of(product.b)
    if not is_possible or not settings.ask(
        ops._fuses_slope, *operands, gated=bool(slope.up), **product.options
    ):
        return False
    _write(Writer([node, *sorted(nodes)], place), product, slope)
    return True


def _slopes_after(product: Node, formulas: Formulas) -> Iterator[Slope]:
    probe, dtype = probes(), value_of(product).dtype
    results = [node for node in formulas.after(product) if value_of(node).dtype == dtype]
    for z_grad in results:
        saved = [leaf for leaf in formulas.before(z_grad, [product])[1] if leaf is not product]
        if len(saved) not in (1, 2) or not all(_is_stored_like(leaf, product) for leaf in saved):
            continue
        for z, *up in permutations(saved):
            leaves = {product: probe.grad, z: probe.z} | dict.fromkeys(up, probe.up)
            factor = probe.grad * probe.up if up else probe.grad
            name = name_of_curve(_over(formulas.evaluate(z_grad, leaves), factor), probe.slopes, 1)
            if name and not up:
                yield Slope(name, z, None, z_grad, None)
            for up_grad in results if name and up else ():
                activated = _over(formulas.evaluate(up_grad, leaves), probe.grad)
                if name and name == name_of_curve(activated, probe.activations, probe.z):
                    yield Slope(name, z, up[0], z_grad, up_grad)


def _over(values: torch.Tensor | None, factor: torch.Tensor) -> torch.Tensor | None:
    return None if values is None else values / factor


def _is_stored_like(node: Node, product: Node) -> bool:
    """A value that Inductor would compute in passing would first have to be written."""
    value, model = value_of(node), value_of(product)
    return (
        not is_generated(node)
        and value.dtype == model.dtype
        and same_sizes([value.numel()], [model.numel()])
        and same_sizes(value.stride(), value.new_empty(value.shape).stride())
    )


def _write(writer: Writer, product: Product, slope: Slope) -> None:
    sums = list(_column_sums(slope.z_grad, value_of(product.b).shape[1:]))
    saved = (writer.shaped_like_product(node, product.b) for node in (slope.z, slope.up))
    keywords = {"activation": slope.activation, "sums": bool(sums), **product.options}
    outputs = writer.call(ops._slope_product.default, product.a, product.b, *saved, **keywords)
    for old in sums:
        new = writer.call(CAST, writer.call(operator.getitem, outputs, 2), value_of(old).dtype)
        old.replace_all_uses_with(writer.call(RESHAPE, new, [1] * (value_of(old).dim() - 1) + [-1]))
        old.graph.erase_node(old)
    for index, old in enumerate(slope.results):
        writer.replace(old, writer.call(operator.getitem, outputs, index))
    writer.erase_unused()


def _column_sums(node: Node, columns: torch.Size) -> Iterator[Node]:
    """The sums of ``node`` over all of its rows: a bias's gradient."""
    value = value_of(node)
    for user in node.users:
        if user.target is RESHAPE:
            yield from _column_sums(user, columns)
        elif user.target is torch.ops.aten.sum.dim_IntList and same_sizes(
            value.shape[-1:], columns
        ):
            summed: Any = user.args[1]
            dims = sorted(dim % value.dim() for dim in summed or ())
            # Autocast on a GPU asks for the sum in float32.
            is_plain = user.kwargs.get("dtype") in (None, torch.float32)
            if dims and dims == list(range(value.dim() - 1)) and is_plain:
                yield user
