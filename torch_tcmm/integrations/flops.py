"""Formulas for FlopCounterMode. Like PyTorch's, they count the products and not the epilogue."""

from math import prod
from typing import Any

from torch import Size
from torch.utils.flop_counter import register_flop_formula

from torch_tcmm._library import ops


@register_flop_formula(
    [ops._product, ops._scaled_product, ops._packed_product, ops._joined_packed_product]
)
def _product(a: Size, *_inputs: Any, out_shape: Size, **_options: Any) -> int:
    return 2 * prod(out_shape) * a[-1]


@register_flop_formula(ops._product_into)
def _product_into(c: Size, a: Size, *_inputs: Any, **_options: Any) -> int:
    return 2 * prod(c) * a[-1]


@register_flop_formula(ops._fused)
def _fused(
    a: Size, b: Size, up: Size | None = None, *_inputs: Any, out_shape: list[Size], **_options: Any
) -> int:
    products = 1 if up is None else 2
    return products * 2 * prod(out_shape[0]) * a[-1]


@register_flop_formula(ops._joined_product)
def _joined_product(a: Size, *_inputs: Any, out_shape: Size, **_options: Any) -> int:
    return 2 * prod(out_shape) * a[-1]


@register_flop_formula(ops._sibling_products)
def _sibling_products(a: list[Size], *_inputs: Any, out_shape: list[Size], **_options: Any) -> int:
    return sum(2 * prod(out) * left[-1] for left, out in zip(a, out_shape, strict=True))


@register_flop_formula(ops._slope_product)
def _slope_product(a: Size, b: Size, *_inputs: Any, **_options: Any) -> int:
    return 2 * a[0] * prod(b)


@register_flop_formula(ops._cross_entropy)
def _cross_entropy(x: Size, weight: Size, *_inputs: Any, **_options: Any) -> int:
    return 2 * x[0] * prod(weight)


@register_flop_formula(ops._cross_entropy_gradients)
def _cross_entropy_gradients(
    x: Size, weight: Size, *_inputs: Any, wanted: list[bool], **_options: Any
) -> int:
    of_x, of_weight, of_bias = wanted
    return 2 * x[0] * ((1 + of_x + of_weight) * prod(weight) + of_bias * weight[0])


# The offsets are not known here, so these also count the rows past the last group.
@register_flop_formula(ops._grouped_product)
def _grouped_product(a: Size, b: Size, *_inputs: Any, **_options: Any) -> int:
    return 2 * prod(a) * b[-1]


@register_flop_formula(ops._expert_gate)
def _expert_gate(x: Size, gate_up_weight: Size, offs: Size, rows: Size, **_options: Any) -> int:
    return 2 * prod(rows) * prod(gate_up_weight[1:])


@register_flop_formula(ops._experts)
def _experts(
    x: Size, gate_up: Size, down: Size, index: Size, *_inputs: Any, **_options: Any
) -> int:
    return 2 * prod(index) * (prod(gate_up[1:]) + prod(down[1:]))
