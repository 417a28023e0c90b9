"""Hands over together the neighbouring fp8 products that have an operand in common.

A layer's two gradients are such, and so are q, k and v. The operand is then read once.
"""

import operator
from itertools import chain

import torch
from torch.fx import Graph, Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.nodes import OPTION_NAMES, arguments_of, merge_neighbours, same_value
from torch_tcmm.compiler.values import HALF_DTYPES, value_of
from torch_tcmm.compiler.writer import Writer

_INPUTS: dict[object, tuple[str, ...]] = {
    ops._product.default: ("a", "b", "c"),
    ops._fused.default: ("a", "b", "up", "bias", "residual"),
}


def gather_siblings(graph: Graph) -> None:
    merge_neighbours(graph, _is_plain_fp8, _has_common_operand, _gather)


def _is_plain_fp8(node: Node) -> bool:
    if node.target is ops._fused.default:
        given = arguments_of(node, _INPUTS[node.target])
        is_plain = not any(map(given.get, ("up", "activation", "keep")))
        is_plain &= all(user.args[1:] == (0,) for user in node.users)
    else:
        is_plain = node.target is ops._product.default and not {"alpha", "beta"} & {*node.kwargs}
    return (
        is_plain
        and node.kwargs.get("precision") == "fp8"
        and value_of(node.args[0]).dtype in HALF_DTYPES
    )


def _has_common_operand(node: Node, siblings: list[Node]) -> bool:
    return _options_of(node) == _options_of(siblings[0]) and any(
        all(any(same_value(operand, other) for other in _operands_of(s)) for s in siblings)
        for operand in _operands_of(node)
    )


def _operands_of(node: Node) -> list[Node]:
    return [_untransposed(operand) for operand in _inputs_of(node)[:2] if operand]


def _untransposed(node: Node) -> Node:
    while node.target is torch.ops.aten.permute.default:
        node = node.all_input_nodes[0]
    return node


def _inputs_of(node: Node) -> tuple[Node | None, ...]:
    """a, b, the bias and the residual."""
    given = arguments_of(node, _INPUTS[node.target])
    return given["a"], given["b"], given.get("bias", given.get("c")), given.get("residual")


def _options_of(node: Node) -> dict[str, object]:
    return {name: node.kwargs.get(name) for name in OPTION_NAMES}


def _gather(siblings: list[Node]) -> None:
    results = [[*node.users] if node.target is ops._fused.default else [node] for node in siblings]
    writer = Writer([*chain(*results), *siblings], place=siblings[0])
    inputs = map(list, zip(*map(_inputs_of, siblings), strict=True))
    wide = [
        value_of(nodes[0]).dtype != value_of(node.args[0]).dtype
        for node, nodes in zip(siblings, results, strict=True)
    ]
    out = writer.call(ops._sibling_products.default, *inputs, wide=wide, **_options_of(siblings[0]))
    for index, nodes in enumerate(results):
        for old in nodes:
            writer.replace(old, writer.call(operator.getitem, out, index))
    writer.erase_unused()
