"""Runs neighbouring layers that share an input, such as q, k and v, as one product."""

from collections.abc import Iterable
from functools import partial

import torch
from torch.fx import Graph, Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.gain import MICROSECONDS_TO_LAUNCH
from torch_tcmm.compiler.nodes import merge_neighbours, readers_of, same_value
from torch_tcmm.compiler.product import Product
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import same_sizes, value_of
from torch_tcmm.compiler.writer import Writer

aten = torch.ops.aten
# These read a tensor's storage, so a slice of a wider matrix would not do for them.
_READ_STORAGE = (aten.as_strided.default, aten.as_strided_scatter.default)


def join_products(graph: Graph, settings: Settings) -> None:
    """Takes the plain products that are left once epilogues are fused."""
    merge_neighbours(
        graph, partial(_is_layer, settings), partial(_belongs, settings), partial(_join, settings)
    )


def _is_layer(settings: Settings, node: Node) -> bool:
    product = node.target is ops._product.default and Product.read(node, settings)
    if not product or product.coefficients or product.wide:
        return False
    out = value_of(node)
    if out.dim() != 2 or not isinstance(out.shape[1], int):
        return False
    if product.addend and not same_sizes(value_of(product.addend).shape, out.shape[1:]):
        return False
    return may_be_a_slice(node)


def may_be_a_slice(node: Node) -> bool:
    # A result that is returned, or saved for the backward pass, would keep the others in memory.
    return not any(n.op == "output" or n.target in _READ_STORAGE for n in readers_of(node))


def _products_of(layers: Iterable[Node], settings: Settings) -> list[Product]:
    return [product for node in layers if (product := Product.read(node, settings))]


def _belongs(settings: Settings, node: Node, layers: list[Node]) -> bool:
    product, first = _products_of((node, layers[0]), settings)
    return (
        same_value(product.a, first.a)
        and product.options == first.options
        and (product.addend is None) == (first.addend is None)
    )


def _join(settings: Settings, layers: list[Node]) -> None:
    products = _products_of(layers, settings)
    first, weights = products[0], [product.b for product in products]
    operands = value_of(first.a), [*map(value_of, weights)]
    saved = settings.ask(ops._saved_by_joining, *operands, **first.options)
    # Biases are small enough to copy, but that takes a launch.
    if saved is None or (first.addend and saved <= MICROSECONDS_TO_LAUNCH):
        return

    writer = Writer(layers, place=layers[0])
    bias = first.addend and writer.call(aten.cat.default, [product.addend for product in products])
    out = writer.call(ops._joined_product.default, first.a, weights, bias, **first.options)
    replace_by_slices(layers, out, writer)


def replace_by_slices(layers: Iterable[Node], joined: Node, writer: Writer) -> None:
    start = 0
    for node in layers:
        end = start + value_of(node).shape[-1]
        writer.replace(node, writer.call(aten.slice.Tensor, joined, -1, start, end))
        start = end
    writer.erase_unused()
