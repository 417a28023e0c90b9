"""Finds a model's output head, whose logits are too sensitive for fp8."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.nn import Embedding, Module, ModuleList

from torch_tcmm.nn import GatedLinear

# Where PEFT's wrappers keep the layer that they adapt or copy.
_WRAPPED = {"base_layer", "original_module"}


def without_fp8(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options for a head. With None for a precision, an override could bring fp8 back."""
    changes = {}
    if options.get("precision") == "fp8":
        changes["precision"] = "ieee"
        if (options.get("kernel") or "").startswith("wgmma_fp8"):
            changes["kernel"] = "wgmma"
    return {**options, **changes}


def head_modules(model: Module, is_layer: Callable[[Module], object]) -> set[Module]:
    """The head and all that is inside it, adapters included. A lone layer has no head."""
    modules = dict(model.named_modules())
    layers = [name for name, module in modules.items() if is_layer(module)]
    declared = set(_output_embeddings(modules))
    tables = {id(_weight(module)) for module in modules.values() if isinstance(module, Embedding)}
    tables.discard(id(None))
    names = [
        name
        for name, module in modules.items()
        if module in declared or (is_layer(module) and id(_weight(module)) in tables)
    ]
    names = names or [name for name in layers if not _is_in_a_block(name, modules)][-1:]
    heads = (_with_adapters(name, modules) for name in names)
    return {module for head in heads if head is not model for module in head.modules()}


def _weight(module: Module) -> object:
    """Reading `module.weight` would run a parametrization."""
    return module._parameters.get("weight")


def _output_embeddings(modules: Mapping[str, Module]) -> Iterator[object]:
    for module in modules.values():
        # Asked of the class, since wrappers pass unknown names on to a child that is listed too.
        if method := getattr(type(module), "get_output_embeddings", None):
            try:
                yield method(module)
            except (AttributeError, NotImplementedError):  # It was removed, or never there
                continue


def _lineage(name: str, modules: Mapping[str, Module]) -> list[Module]:
    """From the model down to the module of that name."""
    parts = name.split(".") if name else []
    return [modules[".".join(parts[:depth])] for depth in range(len(parts) + 1)]


def _is_in_a_block(name: str, modules: Mapping[str, Module]) -> bool:
    lineage = _lineage(name, modules)
    above = lineage[: lineage.index(_with_adapters(name, modules))]
    is_projection = any(isinstance(module, GatedLinear) for module in above)
    return is_projection or any(isinstance(module, ModuleList) for module in above[:-1])


def _with_adapters(name: str, modules: Mapping[str, Module]) -> Module:
    wrappers = (module for module in _lineage(name, modules) if _WRAPPED & module._modules.keys())
    return next(wrappers, modules[name])
