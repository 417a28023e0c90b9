"""Which layers have a weight that can be quantized, and where they keep it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter


def layer_obstacle(layer: Module) -> str | None:
    """Why a QuantizedLinear could not stand in for `layer`."""
    # That module imports `torch_tcmm.nn`, which imports this one.
    from torch_tcmm.linear_layers import class_obstacle, stock_class

    if hasattr(layer, "packed_codes"):
        return "it is quantized already"
    if obstacle := class_obstacle(layer, layer):
        return obstacle
    if stock_class(layer) is None:
        return "it is not a linear layer"
    weight = layer._parameters.get("weight")
    if weight is None or "bias" not in {*layer._parameters, *vars(layer)}:
        return "its weight or bias is computed"
    if torch.nn.parameter.is_lazy(weight):
        return "it is lazy, and has not run"
    if type(weight) is not Parameter or not weight.is_floating_point() or weight.itemsize < 2:
        return "its weight is not a plain floating-point tensor"
    if getattr(getattr(layer, "_hf_hook", None), "offload", False):
        return "its weight is offloaded"
    if getattr(layer, "out_dtype", None) is not None:
        return "it has an out_dtype"
    return None


def matrix_of(layer: Any) -> Tensor:
    """The weight as N x K. A Conv1D stores its transpose."""
    weight: Tensor = layer.weight
    return weight if isinstance(layer, torch.nn.Linear) else weight.t()
