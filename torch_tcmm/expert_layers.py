"""The part of `convert` and `revert` that switches `transformers`' expert layers.

Such a layer looks its forward pass up in a table, under a name that its configuration holds. All
of a model's layers share that configuration. What tcmm adds is kept on the layers, since a new
attribute of the configuration would be saved with it.
"""

import inspect
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from torch.nn import Module

from torch_tcmm.fallback import is_foreign

IMPLEMENTATION = "tcmm"


def switchable(modules: Iterable[Module]) -> set[Module]:
    """The expert layers that can run on tcmm, as can all that share their configuration."""
    # A model that has experts has imported this module; importing it here would take seconds.
    moe = sys.modules.get("transformers.integrations.moe")
    if not hasattr(moe, "ALL_EXPERTS_FUNCTIONS"):
        return set()
    layers, blocked = set(), set()
    for module in modules:
        if (table := _table_of(module, moe)) is not None:
            layers.add(module)
            # fp8 experts have a table of their own.
            if IMPLEMENTATION not in table or any(map(is_foreign, module.parameters())):
                blocked.add(id(module.config))
    return {layer for layer in layers if id(layer.config) not in blocked}


def switch(layer: Any, options: Mapping[str, object]) -> None:
    given = {name: value for name, value in options.items() if name != "out_dtype"}
    layer._tcmm_options = options_of(layer) | given
    if (old := layer.config._experts_implementation) != IMPLEMENTATION:
        layer._tcmm_replaced = old
        _choose(layer, IMPLEMENTATION)


def restore(module: Any) -> None:
    """Undoes `switch`, unless the program has since chosen another implementation."""
    state = vars(module)
    state.pop("_tcmm_options", None)
    if "_tcmm_replaced" in state:
        old = state.pop("_tcmm_replaced")
        if module.config._experts_implementation == IMPLEMENTATION:
            _choose(module, old)


def options_of(layer: Module) -> dict[str, Any]:
    # `__dict__.get` is quicker, but a compiled model would not notice a later `convert`.
    return getattr(layer, "_tcmm_options", {})


def _choose(layer: Any, implementation: str | None) -> None:
    # A bare name would also overwrite the choices of nested configurations.
    layer.config._experts_implementation = {"": implementation}


def _table_of(module: Module, moe: Any) -> Any:
    """The table that `use_experts_implementation` bound to the class's `forward`, if it did."""
    # A scripted module's class raises when it is asked for `forward`.
    forward = inspect.getattr_static(type(module), "forward")
    if getattr(forward, "__globals__", None) is not vars(moe):
        return None
    return inspect.getclosurevars(forward).nonlocals.get("experts_interface")
