"""The operators written with PyTorch's own, and inputs for them."""

import functools

import torch
from torch.nn import functional

ACTIVATIONS = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}

# Vectors, batches, and broadcasting on either side and on both.
SHAPES = [
    ((3,), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3,)),
    ((2, 3), (3, 4)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3,)),
    ((2, 2, 3), (3, 4)),
    ((2, 3), (2, 3, 4)),
    ((1, 2, 3), (3, 2)),
    ((2, 2, 3), (2, 3, 1)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((1, 3, 1, 2), (2, 1, 2, 2)),
]
EMPTY_SHAPES = [((0, 3), (3, 2)), ((2, 0), (0, 3)), ((0, 2, 3), (3, 2)), ((0,), (0,))]


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def whole(*shape, dtype=torch.float32):
    """Small integers, whose products are exact."""
    return torch.randint(-4, 5, shape).to(dtype)


def linear(x, weight, bias=None, residual=None, activation=None):
    out = x @ weight.t()
    out = out if bias is None else out + bias
    out = out if activation is None else ACTIVATIONS[activation](out)
    return out if residual is None else out + residual


def gated_linear(x, gate_weight, up_weight, activation="silu"):
    return linear(x, gate_weight, activation=activation) * linear(x, up_weight)
