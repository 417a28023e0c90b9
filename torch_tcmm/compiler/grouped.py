"""Replaces `aten._grouped_mm`, which a mixture of experts calls forward and backward."""

import torch
from torch import Tensor
from torch.fx import Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.nodes import arguments_of
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import hint, value_of
from torch_tcmm.compiler.writer import Writer

aten = torch.ops.aten
GROUPED_MM = aten._grouped_mm.default


def rewrite_grouped(node: Node, settings: Settings) -> None:
    given = arguments_of(node, ("self", "mat2", "offs", "bias"))
    a, b, offs = given["self"], given["mat2"], given.get("offs")
    is_served = settings.takes_plain_products(value_of(a), value_of(a).dtype)
    if given.get("bias") is not None or not is_served:
        return
    # Inductor itself pads the rows of a result that leaves the graph.
    is_demanded = settings.batch_invariant or settings.kernel not in (None, "any")
    if _needs_a_copy(value_of(a), value_of(b), value_of(node)) and not is_demanded:
        return

    writer = Writer([node], node)
    keywords = {"wide": value_of(node).dtype != value_of(a).dtype, **settings.keywords()}
    if offs is None:
        result = writer.call(ops._product.default, a, b, **keywords)
    elif value_of(a).dim() == 2:
        result = writer.call(ops._grouped_product.default, a, b, offs, **keywords)
    else:
        # Ragged columns are the transpose's ragged rows, but the graph expects a row-major result.
        rows = writer.call(aten.permute.default, b, [1, 0])
        weights = writer.call(aten.permute.default, a, [0, 2, 1])
        result = writer.call(ops._grouped_product.default, rows, weights, offs, **keywords)
        result = writer.call(aten.permute.default, result, [1, 0])
        result = writer.call(aten.clone.default, result, memory_format=torch.contiguous_format)
    writer.replace(node, result)
    writer.erase_unused()


def _needs_a_copy(a: Tensor, b: Tensor, result: Tensor) -> bool:
    """tcmm copies an operand that is contiguous along its groups, and pads no result's rows."""
    if hint(result.stride(-2)) != hint(result.shape[-1]):
        return True
    if a.dim() == 3:
        return b.dim() == 2
    contiguous = [a.stride(1)] if b.dim() == 3 else [a.stride(0), b.stride(1)]
    return any(hint(stride) != 1 for stride in contiguous)
