"""Runs neighbouring quantized layers that share an input as one product.

With few rows, a launch takes as long as reading a few megabytes of codes, so this always pays.
"""

from typing import Any

import torch
from torch.fx import Graph, Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.joins import may_be_a_slice, replace_by_slices
from torch_tcmm.compiler.nodes import OPTION_NAMES, merge_neighbours, same_value
from torch_tcmm.compiler.writer import Writer
from torch_tcmm.quantization.packing import BAND_ROWS

_SHARED = ["format", "in_features", "group_size", "layout", *OPTION_NAMES]


def join_packed_products(graph: Graph) -> None:
    merge_neighbours(graph, _is_layer, _belongs, _join)


def _is_layer(node: Node) -> bool:
    keywords: dict[str, Any] = node.kwargs
    return (
        node.target is ops._packed_product.default
        and not (keywords.get("activation") or keywords.get("transposed"))
        and keywords["out_features"] % BAND_ROWS == 0
        and may_be_a_slice(node)
    )


def _belongs(node: Node, layers: list[Node]) -> bool:
    (x, *_, bias), (first_x, *_, first_bias) = _inputs(node), _inputs(layers[0])
    return (
        same_value(x, first_x)
        and _shared_keywords(node) == _shared_keywords(layers[0])
        and (bias is None) == (first_bias is None)
    )


def _join(layers: list[Node]) -> None:
    inputs, codes, scales, biases = map(list, zip(*map(_inputs, layers), strict=True))
    writer = Writer(layers, place=layers[0])
    bias = biases[0] and writer.call(torch.ops.aten.cat.default, biases)
    widths = [node.kwargs["out_features"] for node in layers]
    keywords = {"out_features": widths, **_shared_keywords(layers[0])}
    joined = ops._joined_packed_product.default
    replace_by_slices(
        layers, writer.call(joined, inputs[0], codes, scales, bias, **keywords), writer
    )


def _inputs(node: Node) -> tuple[Any, ...]:
    """x, the codes, the scales and the bias."""
    return (*node.args, None)[:4]


def _shared_keywords(node: Node) -> dict[str, Any]:
    return {name: node.kwargs.get(name) for name in _SHARED}
