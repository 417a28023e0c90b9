"""The forms that a product of one shape can take, as fields of a Case."""

import torch

from tests.support.case import LAYOUTS, WIDER
from tests.support.reference import ACTIVATIONS, is_integer

# The planner splits K on nearly every small shape, unless batch invariance forbids it.
UNSPLIT = {"batch_invariant": True}


def layouts(*modifiers):
    """The four layouts, with `modifiers` on both operands."""
    return [
        {name: "+".join((order, *modifiers)) for name, order in layout.items()}
        for layout in LAYOUTS
    ]


def coefficients(dtype):
    """An alpha and a beta that keep exact data exact."""
    if dtype.is_complex:
        return {"alpha": 1 + 2j, "beta": -1j}
    return {"alpha": 3, "beta": 2} if is_integer(dtype) else {"alpha": 0.5, "beta": -2}


def epilogues(dtype):
    """Every operator with each part of its epilogue, and each output dtype and layout."""
    scaled = coefficients(dtype)
    forms = [
        {"op": "matmul_out", "out": "N+aligned"},
        {"op": "matmul_out", "out": "N+odd+offset"},
        {"op": "matmul_out", "out": "T+aligned"},
        {"op": "addmm", "addend": "full", "c": "N+aligned", **scaled},
        {"op": "addmm", "addend": "matrix", "c": "T+odd"},
        {"op": "addmm", "addend": "column", "alpha": scaled["alpha"]},
        {"op": "addmm", "addend": "scalar", "beta": scaled["beta"]},
        {"op": "addmm_", "out": "N+aligned", **scaled},
        {"op": "addmm_", "out": "T+step"},
        {"op": "linear", "addend": "row"},
        {"op": "linear", "addend": "row", "residual": True, "c": "N+offset"},
        {"op": "linear", "addend": "row", "residual": True, "c": "N+aligned"},
    ]
    if dtype in WIDER:
        forms += [
            {"wide_out": True},
            {"op": "addmm", "addend": "full", "wide_out": True, **scaled},
            {"op": "addmm", "addend": "row", "wide_out": True, "wide_c": True},
            {"op": "addmm_", "out": "N+aligned", "wide_out": True},
            {"op": "linear", "residual": True, "wide_out": True, "wide_c": True},
        ]
    if dtype.is_floating_point:
        forms += [
            {"op": "linear", "addend": "row", "activation": "relu", "residual": True},
            {"op": "linear", "addend": "row", "activation": "gelu", "b": "T+aligned"},
            {"op": "gated_linear", "activation": "relu", "b": "T+aligned"},
            {"op": "gated_linear", "activation": "silu", "b": "N+odd"},
        ]
    return forms


def activations(dtype):
    """Every activation, plain and gated, into each output dtype."""
    return [
        {"activation": activation, "wide_out": wide_out, "b": "T", **form}
        for activation in ACTIVATIONS
        for wide_out in ([False, True] if WIDER.get(dtype) == torch.float32 else [False])
        for form in ({"op": "linear", "addend": "row", "residual": True}, {"op": "gated_linear"})
    ]
