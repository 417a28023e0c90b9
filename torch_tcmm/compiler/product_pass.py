"""Puts tcmm's products into a forward or backward graph, after Inductor's own passes.

By then autocast, autograd and checkpointing have all become plain ATen operators, the padding is in
place, and what to save for the backward pass is settled, so a fusion cannot add to it.
"""

import operator

from torch._inductor import config
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.epilogues import Fusion, fusions_of
from torch_tcmm.compiler.gain import gain, microseconds
from torch_tcmm.compiler.grouped import GROUPED_MM, rewrite_grouped
from torch_tcmm.compiler.joins import join_products
from torch_tcmm.compiler.packed_joins import join_packed_products
from torch_tcmm.compiler.product import Product
from torch_tcmm.compiler.scaled import SCALED_MM, rewrite_scaled
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.siblings import gather_siblings
from torch_tcmm.compiler.slopes import fuse_slope
from torch_tcmm.compiler.writer import Writer


def rewrite_products(graph: Graph, settings: Settings) -> None:
    # Formulas are recognised on real numbers.
    with unset_fake_temporarily():
        for node in list(graph.nodes):
            if node.target is GROUPED_MM:
                rewrite_grouped(node, settings)
            elif node.target is SCALED_MM:
                rewrite_scaled(node, settings)
            elif node.users and (product := Product.read(node, settings)):
                _rewrite(node, product, settings)
    join_products(graph, settings)
    join_packed_products(graph)
    gather_siblings(graph)


def _rewrite(node: Node, product: Product, settings: Settings) -> None:
    plain = microseconds(product, settings)
    if plain is None:
        return
    best, most = Fusion(product, (node,)), 0.0
    # That setting asks for eager's rounding after every operator.
    if not config.emulate_precision_casts:
        if fuse_slope(node, product, settings):
            return
        for fusion in fusions_of(node, product, settings):
            if (gained := gain(fusion, plain, settings)) > most:
                best, most = fusion, gained
    _write(best)


def _write(fusion: Fusion) -> None:
    writer, product = Writer(fusion.nodes, fusion.result), fusion.product
    a, b, up, addend, residual = product.inputs
    if product.activation or residual:
        residual = writer.shaped_like_product(residual, product.b)
        keywords = product.fused_keywords()
        outputs = writer.call(ops._fused.default, a, b, up, addend, residual, **keywords)
        kept = (fusion.preactivation, fusion.up_product) if product.keep else ()
        for index, old in enumerate(filter(None, (fusion.result, *kept))):
            writer.replace(old, writer.call(operator.getitem, outputs, index))
    else:
        keywords = {**product.coefficients, "wide": product.wide, **product.options}
        writer.replace(fusion.result, writer.call(ops._product.default, a, b, addend, **keywords))
    writer.erase_unused()
    # Another reader of a kept value may now stand before the product.
    if product.keep:
        stable_topological_sort(fusion.result.graph)
