"""Tells torch.export how to lower the public operators to the primitives."""

from functools import partial

from torch._C import DispatchKey

from torch_tcmm._library import ops

_COMPOSITE = DispatchKey.CompositeImplicitAutograd

# Left to itself, run_decompositions() wraps the same C++ function in one that has a keyword of its
# own named `kernel`, and fails on any call that sets ours.
for _packet in (
    ops.matmul,
    ops.addmm,
    ops.linear,
    ops.gated_linear,
    ops.linear_cross_entropy,
    ops.grouped_mm,
    ops.experts,
    ops.scaled_mm,
):
    _packet.default.py_impl(_COMPOSITE)(partial(_packet.default._op_dk, _COMPOSITE))
