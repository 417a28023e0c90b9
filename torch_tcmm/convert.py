"""Moves a model's linear layers onto tcmm by giving each a subclass of its own class, and back."""

import functools
import sys
import warnings
from collections import defaultdict
from typing import Any, SupportsIndex, TypedDict, TypeVar

import torch
from torch.nn import Module
from torch.nn.utils import parametrize
from typing_extensions import Unpack

from torch_tcmm import expert_layers
from torch_tcmm.bypasses import bypassed_weights
from torch_tcmm.fallback import validate
from torch_tcmm.heads import head_modules, without_fp8
from torch_tcmm.linear_layers import (
    ATTRIBUTES,
    class_obstacle,
    set_class,
    stock_class,
    warn_of,
    working_forward,
)
from torch_tcmm.nn import _OPTIONS, GatedLinear, Linear, QuantizedLinear, _Conv1D

__all__ = ["convert", "revert"]

_Model = TypeVar("_Model", bound=Module)


class Options(TypedDict, total=False):
    out_dtype: torch.dtype | None
    precision: str | None
    kernel: str | None
    batch_invariant: bool | None


def convert(model: _Model, **options: Unpack[Options]) -> _Model:
    """Makes every `torch.nn.Linear` and `transformers` `Conv1D` in `model` run on tcmm.

    Each layer stays the same object, with the same parameters and hooks, and an instance of its
    old class. Nothing is fused. What tcmm cannot serve or speed up goes to PyTorch, but never under
    `batch_invariant`. One warning lists the layers and weights that were left alone, and why.

    A `transformers` model that has experts also gets `experts_implementation="tcmm"`.

    With `precision="fp8"` the output head gets `"ieee"`. It is what `get_output_embeddings` returns
    and any layer that is tied to an embedding, or else the last layer outside a list of blocks.

    Args:
        model: Changed in place and returned. It may itself be such a layer.
        **options: `out_dtype`, `precision`, `kernel` and `batch_invariant`, for every layer.
            A later call changes only those that it gives.
    """
    if unknown := sorted(options.keys() - _OPTIONS):
        raise TypeError(f"convert() takes the options {', '.join(_OPTIONS)}; got {unknown}")
    validate(None, options.get("precision"), options.get("kernel"), options.get("batch_invariant"))

    skipped, layers = defaultdict(list), []
    modules = dict(model.named_modules())
    experts = expert_layers.switchable(modules.values())
    head = head_modules(model, stock_class) if options.get("precision") == "fp8" else set()
    for name, module in modules.items():
        parent = modules[name.rpartition(".")[0]]
        if isinstance(module, QuantizedLinear):  # It is on tcmm already, and has only this option.
            own = {"batch_invariant": module.batch_invariant}
            vars(module).setdefault("_own_options", own)
            module.batch_invariant = options.get("batch_invariant", module.batch_invariant)
        elif obstacle := class_obstacle(module, parent):
            skipped[obstacle].append(name)
        elif stock_class(module):
            _swap_class(module)
            if vars(module).get("_is_hand_built"):
                own = {option: getattr(module, option) for option in options}
                vars(module)["_own_options"] = own | vars(module).get("_own_options", {})
            vars(module).update(without_fp8(options) if module in head else options)
            layers.append(module)
        elif module in experts:
            expert_layers.switch(module, options)
        elif weights := bypassed_weights(module):
            skipped[_bypass(module)] += [f"{name}.{weight}".lstrip(".") for weight in weights]
    warn_of("convert left these layers on PyTorch", skipped)
    if _feeds_on_another_dtype(model, layers, options.get("out_dtype")):
        warnings.warn(
            f"tcmm: convert made every linear layer return {options['out_dtype']}, which the "
            "layers after it will refuse outside autocast. Undo that with convert(model, "
            "out_dtype=None), and give out_dtype to the last layer alone, as in "
            f"convert(model.lm_head, out_dtype={options['out_dtype']})",
            stacklevel=2,
        )
    return model


def revert(model: _Model) -> _Model:
    """Undoes `convert`: gives each converted layer in `model` its old class and attributes.

    A layer that was built as `torch_tcmm.nn.Linear` stays one, and gets its own options back. One
    warning lists the layers that would compute something else if reverted, which stay too.

    Args:
        model: Changed in place and returned. It may itself be a converted layer.
    """
    kept = defaultdict(list)
    modules = dict(model.named_modules())
    for name, module in modules.items():
        expert_layers.restore(module)
        state = vars(module)
        state.update(state.pop("_own_options", {}))
        # In 0.1.0's pickles, only their parent shows that these were built by hand.
        is_projection = isinstance(modules[name.rpartition(".")[0]], GatedLinear)
        if is_projection or state.get("_is_hand_built"):
            continue
        if (old := _off_tcmm(type(module))) is type(module):
            continue
        if state.get("activation") is not None:
            kept["has an activation"].append(name)
        elif working_forward(module) not in (Linear.forward, _Conv1D.forward):
            kept["its forward was replaced after convert"].append(name)
        else:
            set_class(module, old)
            for attribute in (*ATTRIBUTES, "_script_obstacle"):
                state.pop(attribute, None)
    warn_of("revert left these layers on tcmm", kept)
    return model


def _bypass(module: Module) -> str:
    """How `module` multiplies without calling a linear layer, and the cure."""
    if isinstance(module, torch.nn.TransformerEncoderLayer):
        return "in eval mode, TransformerEncoderLayer's fast path never calls it; use override()"
    if isinstance(module, torch.nn.RNNBase):
        return "an RNN multiplies by it itself; use override(), with cuDNN disabled"
    return "a module multiplies by it itself; use override()"


def _feeds_on_another_dtype(model: Module, layers: list[Any], dtype: torch.dtype | None) -> bool:
    """Whether one layer's output in `dtype` may reach weights that have another."""
    if dtype is None or not layers or isinstance(model, GatedLinear):
        return False
    others = set(model.parameters()) - set(layers[0].parameters() if len(layers) == 1 else ())
    return any(weight.dtype != dtype for weight in others if weight.is_floating_point())


def _swap_class(module: Module) -> None:
    if isinstance(module, Linear | _Conv1D):
        return
    old: type = type(module)
    if parametrize.is_parametrized(module):
        # This class must stay outermost, since removing the parametrization restores its base.
        # Deep copies of the layer share it, so it is rebuilt and not edited.
        set_class(module, type(old.__name__, (_on_tcmm(old.__bases__[0]),), dict(vars(old))))
    else:
        set_class(module, _on_tcmm(old))
    vars(module).update(dict.fromkeys(ATTRIBUTES))


@functools.cache
def _on_tcmm(old: type) -> type[Module]:
    """The subclass of `old` whose forward pass runs on tcmm."""
    if old is torch.nn.Linear:
        return Linear

    def reduce(self: Module, _protocol: SupportsIndex) -> tuple[Any, ...]:
        # Pickle cannot find a class that was made at run time, so it is made again on loading.
        return _new_layer, (old,), self.__getstate__()

    def represent(self: Module) -> str:
        # Conv1D, for one, writes its own name.
        return f"tcmm.{bases[0].__repr__(self).removeprefix('tcmm.')}"

    bases: tuple[Any, ...] = (old, Linear) if issubclass(old, torch.nn.Linear) else (_Conv1D, old)
    members: dict[str, Any] = {"__module__": __name__, "__reduce_ex__": reduce}
    members["__repr__"] = represent
    # A lazy layer changes class when first run.
    if successor := getattr(old, "cls_to_become", None):
        members["cls_to_become"] = _on_tcmm(successor)
    return type(old.__name__, bases, members)


def _off_tcmm(cls: type[Module]) -> type[Module]:
    """The inverse of `_on_tcmm`. Any other class is returned as it is."""
    if cls is Linear:
        return torch.nn.Linear
    if not issubclass(cls, Linear | _Conv1D):
        return cls
    if cls.__module__ == __name__ and "__reduce_ex__" in vars(cls):
        return next(base for base in cls.__bases__ if base not in (Linear, _Conv1D))
    published: object = getattr(sys.modules.get(cls.__module__), cls.__name__, None)
    if published is cls:
        return cls
    # Parametrizations and fully_shard make a class at run time on top of the layer's.
    return type(cls.__name__, tuple(map(_off_tcmm, cls.__bases__)), dict(vars(cls)))


def _new_layer(old: type) -> Module:
    """Pickled models name this function, so it cannot move."""
    return object.__new__(_on_tcmm(old))
