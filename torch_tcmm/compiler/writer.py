"""Adds nodes to one of Inductor's graphs."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Node

from torch_tcmm.compiler.nodes import RESHAPE
from torch_tcmm.compiler.values import fake_result, same_sizes, value_of


class Writer:
    """Puts a primitive before ``place``, to replace ``nodes``. The first of those is a product."""

    def __init__(self, nodes: Iterable[Node], place: Node) -> None:
        self._nodes = list(nodes)
        self._place = place

    def call(self, target: Callable[..., Any], *arguments: Any, **keywords: Any) -> Node:
        with self._place.graph.inserting_before(self._place):
            node = self._place.graph.call_function(target, arguments, keywords)
        # `custom` names the stream, if the program chose one.
        product = self._nodes[0]
        node.meta.update(
            {k: product.meta[k] for k in ("custom", "stack_trace") if k in product.meta}
        )
        node.meta["val"] = fake_result(node, like=product)
        return node

    def shaped_like_product(self, node: Node | None, b: Node) -> Node | None:
        if node is None or same_sizes(value_of(node).shape, value_of(self._nodes[0]).shape):
            return node
        columns = value_of(b).shape[1]
        if not isinstance(columns, int):
            columns = self.call(torch.ops.aten.sym_size.int, b, 1)
        return self.call(RESHAPE, node, [-1, columns])

    def replace(self, old: Node, new: Node) -> None:
        shape = value_of(old).shape
        if not same_sizes(shape, value_of(new).shape):
            # Only a reshape can have changed the shape, and it has the nodes of any symbolic sizes.
            reshapes = (node for node in self._nodes if node.target is RESHAPE)
            model = next(node for node in reshapes if same_sizes(shape, value_of(node).shape))
            new = self.call(RESHAPE, new, model.args[1])
        old.replace_all_uses_with(new)

    def erase_unused(self) -> None:
        for node in sorted(set(self._nodes), reverse=True):
            if not node.users:
                node.graph.erase_node(node)
