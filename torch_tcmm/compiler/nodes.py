"""Questions about the nodes of Inductor's graphs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.fx import Graph, Node

from torch_tcmm.compiler.values import same_sizes, value_of

CAST = torch.ops.prims.convert_element_type.default
RESHAPE = torch.ops.aten.reshape.default  # Inductor has turned every `view` into this
MOST_NEIGHBOURS = 3  # As many as csrc/core/joined.h and packed.h have weights
OPTION_NAMES = ("precision", "kernel_name", "batch_invariant")  # Of a primitive
_ATEN_PRODUCTS = (
    torch.ops.aten.mm,
    torch.ops.aten.addmm,
    torch.ops.aten.bmm,
    torch.ops.aten.baddbmm,
)


def arguments_of(node: Node, names: Iterable[str]) -> dict[str, Any]:
    """By name, however each was passed. `names` are those of the positional ones."""
    return dict(zip(names, node.args, strict=False)) | node.kwargs


def is_view(node: Node) -> bool:
    """`as_strided` does not count: it depends on the layout, as a reader does."""
    is_declared = getattr(node.target, "is_view", False)
    return is_declared and node.target is not torch.ops.aten.as_strided.default


def is_generated(node: Node) -> bool:
    """Whether Inductor writes the node's code itself, and can merge it with its neighbours'."""
    tags = getattr(node.target, "tags", ())
    return torch.Tag.pointwise in tags or torch.Tag.reduction in tags


def passes_on(node: Node, dtype: torch.dtype) -> bool:
    """Whether an epilogue, which works in float32, may skip the node. A cast to fp8 must stay."""
    is_harmless_cast = node.target is CAST and value_of(node).dtype in (dtype, torch.float32)
    return is_harmless_cast or node.target is RESHAPE


def before_reshapes(node: Node, ends: Iterable[Node | None] = ()) -> Node:
    while node.target is RESHAPE and node not in ends:
        node = node.all_input_nodes[0]
    return node


def readers_of(node: Node) -> Iterator[Node]:
    """Its users, past any views."""
    for user in node.users:
        yield from readers_of(user) if is_view(user) else [user]


def same_value(left: Node, right: Node) -> bool:
    """Without a backward pass, nothing merges the reshapes and casts that two layers both make."""
    return left is right or (
        left.target is right.target
        and left.target in (RESHAPE, CAST)
        and value_of(left).dtype == value_of(right).dtype
        and same_sizes(value_of(left).shape, value_of(right).shape)
        and same_value(left.all_input_nodes[0], right.all_input_nodes[0])
    )


def depends_on(nodes: tuple[Node | None, ...], sources: set[Node]) -> bool:
    if not sources:
        return False
    first = min(sources)
    found = [node for node in nodes if node is not None]
    for node in found:
        found += (n for n in node.all_input_nodes if n >= first and n not in found)
    return not sources.isdisjoint(found)


def merge_neighbours(
    graph: Graph,
    suits: Callable[[Node], bool],
    belongs: Callable[[Node, list[Node]], bool],
    merge: Callable[[list[Node]], None],
) -> None:
    """Merges each run of independent products that suit, and belong with those before them.

    Any other product ends a run, so that no result is computed long before it is needed.
    """
    runs: list[list[Node]] = [[]]
    for node in filter(_is_product, graph.nodes):
        run = runs[-1]
        if not suits(node):
            runs.append([])
        elif (
            0 < len(run) < MOST_NEIGHBOURS
            and node.meta.get("custom") == run[0].meta.get("custom")  # The same stream
            and belongs(node, run)
            and not depends_on(tuple(node.all_input_nodes), set(run))
        ):
            run.append(node)
        else:
            runs.append([node])
    runs = [run for run in runs if len(run) > 1]
    for run in runs:
        merge(run)
    # A merged product stands where the first did, which may be before another's inputs.
    if runs:
        stable_topological_sort(graph)


def _is_product(node: Node) -> bool:
    is_ours = getattr(node.target, "namespace", None) == "tcmm"
    return is_ours or getattr(node.target, "overloadpacket", None) in _ATEN_PRODUCTS
