"""Turns a model's linear layers into quantized ones."""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TypeVar

from torch.nn import Module, MultiheadAttention

from torch_tcmm import expert_layers
from torch_tcmm.heads import head_modules
from torch_tcmm.linear_layers import ATTRIBUTES, class_obstacle, set_class, stock_class, warn_of
from torch_tcmm.quantization.layer import QuantizedLinear
from torch_tcmm.quantization.rounding import GroupSize, group_shape
from torch_tcmm.quantization.sources import layer_obstacle, matrix_of

_Model = TypeVar("_Model", bound=Module)


def quantize(
    model: _Model,
    format: str,
    *,
    group_size: GroupSize = 128,
    skip: str | Iterable[str] | None = None,
    symmetric: bool = False,
) -> _Model:
    """Makes each `torch.nn.Linear` and `transformers` `Conv1D` in `model` a `nn.QuantizedLinear`.

    It rounds to nearest, so a calibrated checkpoint of the same format is more accurate. Each
    layer stays the same object, with its bias and hooks. One warning lists the layers that could
    not be quantized, and why.

    Args:
        model: Changed in place and returned. It may itself be such a layer.
        format: `"int4"`, `"int8"` or `"fp8"`.
        group_size: As for `QuantizedLinear.from_linear`.
        skip: The modules to leave alone, with all that is in them, in place of the output head.
            Each is a name or the end of one, and may have wildcards: `"layers.*.mlp"`.
        symmetric: As for `QuantizedLinear.from_linear`.
    """
    group_shape(format, group_size)
    layers, left = _choose(model, _skipped(model, skip))
    # Layers that share a weight share its codes. Only ids are kept, so that each weight is freed.
    sharers = defaultdict(list)
    for name, layer in layers.items():
        sharers[id(layer.weight), matrix_of(layer).stride()].append(name)
    for names in sharers.values():
        try:
            packed = QuantizedLinear.from_linear(
                layers[names[0]], format, group_size, symmetric=symmetric
            )._packed()
        except ValueError as error:
            raise ValueError(f"{error}, in {names[0] or 'the model itself'}") from None
        for name in names:
            become(layers[name], QuantizedLinear._like(layers[name], packed))
    warn_of("quantize left these layers as they were", left)
    return model


def become(layer: Module, new: QuantizedLinear) -> None:
    """Makes `layer` what `new` is, in place, which keeps its hooks and every reference to it."""
    state = vars(layer)
    for name in ("weight", "bias", "_own_options", "_is_hand_built", *ATTRIBUTES):
        state.pop(name, None)
        layer._parameters.pop(name, None)
    set_class(layer, QuantizedLinear)
    layer._parameters.update(new._parameters)
    layer._buffers.update(new._buffers)
    modules_own = vars(Module())
    state.update({name: value for name, value in vars(new).items() if name not in modules_own})


def _skipped(model: Module, skip: str | Iterable[str] | None) -> set[Module]:
    roots = head_modules(model, stock_class) if skip is None else set()
    named = list(model.named_modules(remove_duplicate=False))
    for pattern in [skip] if isinstance(skip, str) else skip or ():
        matches = {module for name, module in named if fnmatchcase(f".{name}", f"*.{pattern}")}
        if not matches:
            raise ValueError(f"tcmm: skip has {pattern!r}, which names no module of the model")
        roots |= matches
    for module in model.modules():
        # PEFT's adapters are linear layers too, and are there to be trained.
        names = getattr(type(module), "adapter_layer_names", ())
        roots |= {child for name, child in module.named_children() if name in names}
    return {module for root in roots for module in root.modules()}


def _choose(model: Module, skipped: set[Module]) -> tuple[dict[str, Module], dict[str, list[str]]]:
    """The layers to quantize, and the names of those that cannot be, by reason."""
    layers, left = {}, defaultdict(list)
    modules = dict(model.named_modules())
    experts = expert_layers.switchable(modules.values())
    for name, module in modules.items():
        if module in skipped or isinstance(module, QuantizedLinear):
            continue
        if module in experts:
            left["a stack of experts"].append(name)
        elif stock_class(module) or class_obstacle(module, module):
            is_uncalled = isinstance(modules[name.rpartition(".")[0]], MultiheadAttention)
            obstacle = "MultiheadAttention never calls it" if is_uncalled else None
            if obstacle := obstacle or layer_obstacle(module):
                left[obstacle].append(name)
            else:
                layers[name] = module
    return layers, left
