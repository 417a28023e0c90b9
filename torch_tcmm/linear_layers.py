"""Which of a model's linear layers can take another class, and giving them one."""

import sys
import warnings
from collections.abc import Mapping

import torch
from torch.nn import Module
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from torch_tcmm.nn import _OPTIONS, Linear, _Conv1D

ATTRIBUTES = ("activation", *_OPTIONS)


def stock_class(module: Module) -> type[Module] | None:
    """`torch.nn.Linear` or `Conv1D`, if `module` is one of them."""
    # A model that holds a Conv1D has imported its module; importing it here would take seconds.
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", torch.nn.Linear)
    return next((cls for cls in (torch.nn.Linear, conv1d) if isinstance(module, cls)), None)


def _bound_forward(module: Module) -> str:
    """Where an instance keeps the `forward` that does its work. Accelerate's hooks move it."""
    return "_old_forward" if "_old_forward" in vars(module) else "forward"


def working_forward(module: Module) -> object:
    return getattr(getattr(module, _bound_forward(module)), "__func__", None)


def class_obstacle(module: Module, parent: Module) -> str | None:
    """Why converting this linear layer would change what it computes, or do nothing."""
    if isinstance(module, torch.jit.RecursiveScriptModule):
        return "already scripted" if module.original_name in ("Linear", "Conv1D") else None
    stock = stock_class(module)
    if stock is None:
        return None
    if working_forward(module) not in (stock.forward, Linear.forward, _Conv1D.forward):
        return "has its own forward"
    if isinstance(parent, torch.nn.MultiheadAttention):
        return "MultiheadAttention never calls it; use override()"
    weight = module._parameters.get("weight")
    is_packed = is_traceable_wrapper_subclass(weight) and not hasattr(weight, "device_mesh")
    if is_packed or (weight is not None and weight.layout != torch.strided):
        return "its weight is quantized or sparse"
    taken = [name for name in ATTRIBUTES if hasattr(module, name)]
    if taken and not isinstance(module, Linear | _Conv1D):
        return f"already has an attribute named {taken[0]}"
    return None


def set_class(module: Module, cls: type[Module]) -> None:
    module.__class__ = cls
    if (name := _bound_forward(module)) in vars(module):
        vars(module)[name] = cls.forward.__get__(module)
        if hasattr(module.forward, "__wrapped__"):  # Accelerate's hook shows its signature
            vars(module.forward)["__wrapped__"] = vars(module)[name]


def warn_of(subject: str, names_by_reason: Mapping[str, list[str]]) -> None:
    groups = [
        f"{', '.join(name or 'the model itself' for name in names)} ({reason})"
        for reason, names in names_by_reason.items()
    ]
    if groups:
        warnings.warn(f"tcmm: {subject}: {'; '.join(groups)}", stacklevel=3)
