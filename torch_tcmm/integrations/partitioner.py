"""Has `activation_memory_budget` weigh the primitives as it does ATen's products."""

import functools

from torch._functorch import partitioners

from torch_tcmm._library import ops

_PRODUCTS = (
    ops._product,
    ops._fused,
    ops._cross_entropy,
    ops._cross_entropy_gradients,
    ops._grouped_product,
    ops._experts,
    ops._expert_gate,
    ops._scaled_product,
    ops._packed_product,
)

_stock_op_list = partitioners.get_default_op_list


# PyTorch has no registry for this. It recomputes, for free, every operator that the list lacks.
@functools.wraps(_stock_op_list)
def _op_list() -> partitioners.OpTypes:
    op_types = _stock_op_list()
    op_types.compute_intensive_ops.update(_PRODUCTS)
    return op_types


partitioners.get_default_op_list = _op_list
