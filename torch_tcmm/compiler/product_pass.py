"""Puts tcmm's products into a forward or backward graph, after Inductor's own passes.

By then autocast, autograd and checkpointing have all become plain ATen operators, the padding is in
place, and what to save for the backward pass is settled, so a fusion cannot add to it.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.pattern_matcher import stable_topological_sort
from torch.fx import Graph, Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.epilogues import RESHAPE, Fusion, fusions_of
from torch_tcmm.compiler.gain import gain, microseconds
from torch_tcmm.compiler.product import Product
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import fake_result, same_sizes, value_of


def rewrite_products(graph: Graph, settings: Settings) -> None:
    for node in list(graph.nodes):
        product = Product.read(node, settings) if node.users else None
        plain = microseconds(product, settings) if product else None
        if product is None or plain is None:
            continue
        best, most = Fusion(product, (node,)), 0.0
        # That setting asks for eager's rounding after every operator.
        for fusion in () if config.emulate_precision_casts else fusions_of(node, product, settings):
            if (gained := gain(fusion, plain, settings)) > most:
                best, most = fusion, gained
        _replace(graph, best)


def _replace(graph: Graph, fusion: Fusion) -> None:
    with graph.inserting_before(fusion.result):
        out, preactivation, up_product = _Writer(graph, fusion).outputs()
    fusion.result.replace_all_uses_with(out)
    for old, kept in ((fusion.preactivation, preactivation), (fusion.up_product, up_product)):
        if old and kept:
            old.replace_all_uses_with(kept)
    for node in sorted(fusion.nodes, reverse=True):
        if not node.users:
            graph.erase_node(node)
    # A reader of a kept value may stand before the product now.
    if any(user < kept for kept in (preactivation, up_product) if kept for user in kept.users):
        stable_topological_sort(graph)


class _Writer:
    """Adds the nodes of one fusion."""

    def __init__(self, graph: Graph, fusion: Fusion) -> None:
        self._graph = graph
        self._fusion = fusion

    def outputs(self) -> tuple[Node, Node | None, Node | None]:
        fusion = self._fusion
        product = fusion.product
        a, b, up, addend, residual = product.inputs
        if not product.activation and not residual:
            keywords = {**product.coefficients, "wide": product.wide, **product.options}
            out = self._call(ops._product.default, a, b, addend, **keywords)
            return self._shaped_like(fusion.result, out), None, None

        if residual and not same_sizes(value_of(residual).shape, value_of(fusion.nodes[0]).shape):
            columns = value_of(b).shape[1]
            if not isinstance(columns, int):
                columns = self._call(torch.ops.aten.sym_size.int, b, 1)
            residual = self._call(RESHAPE, residual, [-1, columns])
        keywords = product.fused_keywords()
        results = self._call(ops._fused.default, a, b, up, addend, residual, **keywords)
        out = self._shaped_like(fusion.result, self._call(operator.getitem, results, 0))
        preactivation, up_product = (
            self._shaped_like(old, self._call(operator.getitem, results, index))
            if old and product.keep
            else None
            for index, old in ((1, fusion.preactivation), (2, fusion.up_product))
        )
        return out, preactivation, up_product

    def _shaped_like(self, old: Node, new: Node) -> Node:
        shape = value_of(old).shape
        if same_sizes(shape, value_of(new).shape):
            return new
        # Only a reshape can have changed the shape, and it has the nodes of any symbolic sizes.
        reshapes = (node for node in self._fusion.nodes if node.target is RESHAPE)
        model = next(node for node in reshapes if same_sizes(shape, value_of(node).shape))
        return self._call(RESHAPE, new, model.args[1])

    def _call(self, target: Callable[..., Any], *arguments: Any, **keywords: Any) -> Node:
        node = self._graph.call_function(target, arguments, keywords)
        # `custom` names the stream, if the program chose one.
        origin = self._fusion.nodes[0].meta
        node.meta.update({key: origin[key] for key in ("custom", "stack_trace") if key in origin})
        node.meta["val"] = fake_result(node, like=self._fusion.result)
        return node
