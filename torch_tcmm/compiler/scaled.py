"""Replaces `aten._scaled_mm`, which a model with fp8 layers of its own calls."""

import torch
from torch.fx import Node

from torch_tcmm._library import ops
from torch_tcmm.compiler.nodes import arguments_of
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import FUSIBLE_DTYPES, value_of
from torch_tcmm.compiler.writer import Writer

SCALED_MM = torch.ops.aten._scaled_mm.default
_FORMATS = (torch.float8_e4m3fn, torch.float8_e5m2)


def rewrite_scaled(node: Node, settings: Settings) -> None:
    names = (argument.name for argument in SCALED_MM._schema.arguments)
    given = arguments_of(node, names)
    operands, scales = (given["self"], given["mat2"]), (given["scale_a"], given["scale_b"])
    dtype = value_of(node).dtype
    # Scales of another dtype belong to the recipes with blocks of 16 or 32.
    is_served = (
        dtype in FUSIBLE_DTYPES
        and all(value_of(operand).dtype in _FORMATS for operand in operands)
        and all(value_of(s).dtype == torch.float32 and value_of(s).dim() <= 2 for s in scales)
        and settings.takes_plain_products(value_of(operands[0]), torch.bfloat16)
    )
    if not is_served:
        return
    writer = Writer([node], node)
    result = writer.call(
        ops._scaled_product.default,
        *operands,
        *scales,
        given.get("bias"),
        dtype=str(dtype).removeprefix("torch."),
        fast_accumulate=given.get("use_fast_accum", False),
        **settings.keywords(),
    )
    writer.replace(node, result)
    writer.erase_unused()
