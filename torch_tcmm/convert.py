"""Moves a model's linear layers onto tcmm by giving each a subclass of its own class."""

import functools
import sys
import warnings
from collections import defaultdict
from typing import Any, SupportsIndex, TypedDict, TypeVar

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.utils import parametrize
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from typing_extensions import Unpack

from torch_tcmm.nn import _OPTIONS, Linear, _validate

__all__ = ["convert"]

_Model = TypeVar("_Model", bound=Module)
_ATTRIBUTES = ("activation", *_OPTIONS)


class Options(TypedDict, total=False):
    out_dtype: torch.dtype | None
    precision: str | None
    kernel: str | None
    batch_invariant: bool | None


class _Conv1D(Module):
    """The forward pass of `transformers`' Conv1D, a linear layer that stores `weight.T`."""

    def forward(self: Any, x: Tensor) -> Tensor:
        output: Tensor = torch.ops.tcmm.linear(
            x,
            self.weight.t(),
            self.bias,
            out_dtype=self.out_dtype,
            precision=self.precision,
            kernel=self.kernel,
            batch_invariant=self.batch_invariant,
        )
        return output


def convert(model: _Model, **options: Unpack[Options]) -> _Model:
    """Makes every `torch.nn.Linear` and `transformers` `Conv1D` in `model` run on tcmm.

    Each layer stays the same object, with the same parameters and hooks, and an instance of its
    old class. Nothing is fused. One warning lists the layers that were left alone, and why.

    Args:
        model: Changed in place and returned. It may itself be such a layer.
        **options: `out_dtype`, `precision`, `kernel` and `batch_invariant`, for every layer.
            A later call changes only those that it gives.
    """
    if unknown := sorted(options.keys() - _OPTIONS):
        raise TypeError(f"convert() takes the options {', '.join(_OPTIONS)}; got {unknown}")
    _validate(None, options.get("precision"), options.get("kernel"), options.get("batch_invariant"))

    skipped = defaultdict(list)
    modules = dict(model.named_modules())
    for name, module in modules.items():
        parent = modules[name.rpartition(".")[0]]
        if obstacle := _obstacle(module, parent):
            skipped[obstacle].append(name or "the model itself")
        elif _stock_class(module):
            _swap_class(module)
            vars(module).update(options)
    if skipped:
        groups = "; ".join(f"{', '.join(names)} ({why})" for why, names in skipped.items())
        warnings.warn(f"tcmm: convert left these layers on PyTorch: {groups}", stacklevel=2)
    return model


def _stock_class(module: Module) -> type[Module] | None:
    """`torch.nn.Linear` or `Conv1D`, if `module` is one of them."""
    # A model that holds a Conv1D has imported its module; importing it here would take seconds.
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", torch.nn.Linear)
    return next((cls for cls in (torch.nn.Linear, conv1d) if isinstance(module, cls)), None)


def _bound_forward(module: Module) -> str:
    """Where an instance keeps the `forward` that does its work. Accelerate's hooks move it."""
    return "_old_forward" if "_old_forward" in vars(module) else "forward"


def _obstacle(module: Module, parent: Module) -> str | None:
    """Why converting this linear layer would change what it computes, or do nothing."""
    if isinstance(module, torch.jit.RecursiveScriptModule):
        return "already scripted" if module.original_name in ("Linear", "Conv1D") else None
    stock = _stock_class(module)
    if stock is None:
        return None
    forward = getattr(getattr(module, _bound_forward(module)), "__func__", None)
    if forward not in (stock.forward, Linear.forward, _Conv1D.forward):
        return "has its own forward"
    if isinstance(parent, torch.nn.MultiheadAttention):
        return "MultiheadAttention never calls it; use override()"
    weight = module._parameters.get("weight")
    is_packed = is_traceable_wrapper_subclass(weight) and not hasattr(weight, "device_mesh")
    if is_packed or (weight is not None and weight.layout != torch.strided):
        return "its weight is quantized or sparse"
    taken = [name for name in _ATTRIBUTES if hasattr(module, name)]
    if taken and not isinstance(module, Linear | _Conv1D):
        return f"already has an attribute named {taken[0]}"
    return None


def _swap_class(module: Module) -> None:
    if isinstance(module, Linear | _Conv1D):
        return
    old: type = type(module)
    if parametrize.is_parametrized(module):
        # This class must stay outermost, since removing the parametrization restores its base.
        # Deep copies of the layer share it, so it is rebuilt and not edited.
        module.__class__ = type(old.__name__, (_on_tcmm(old.__bases__[0]),), dict(vars(old)))
    else:
        module.__class__ = _on_tcmm(old)
    vars(module).update(dict.fromkeys(_ATTRIBUTES))
    if (name := _bound_forward(module)) in vars(module):
        vars(module)[name] = type(module).forward.__get__(module)


@functools.cache
def _on_tcmm(old: type) -> type[Module]:
    """The subclass of `old` whose forward pass runs on tcmm."""
    if old is torch.nn.Linear:
        return Linear

    def reduce(self: Module, _protocol: SupportsIndex) -> tuple[Any, ...]:
        # Pickle cannot find a class that was made at run time, so it is made again on loading.
        return _new_layer, (old,), self.__getstate__()

    members: dict[str, Any] = {"__module__": __name__, "__reduce_ex__": reduce}
    # A lazy layer changes class when first run.
    if successor := getattr(old, "cls_to_become", None):
        members["cls_to_become"] = _on_tcmm(successor)
    bases = (old, Linear) if issubclass(old, torch.nn.Linear) else (_Conv1D, old)
    return type(old.__name__, bases, members)


def _new_layer(old: type) -> Module:
    """Pickled models name this function, so it cannot move."""
    return object.__new__(_on_tcmm(old))
