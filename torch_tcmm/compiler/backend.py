"""The backend itself: Inductor, with passes before it and one inside it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.cudagraph_trees import reset_cudagraph_trees
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, GraphModule

from torch_tcmm.compiler.fp8_heads import keep_heads_out_of_fp8
from torch_tcmm.compiler.loss_pass import rewrite_losses
from torch_tcmm.compiler.product_pass import rewrite_products
from torch_tcmm.compiler.returned_logits import with_gradients
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.tuning.loading import loaded_digests

_HOOK = "post_grad_custom_post_pass"
_SOURCES = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))


class _ProductPass(CustomGraphPass):
    """Inductor has one hook, so this first runs any passes that the program had put there."""

    def __init__(self, settings: Settings, others: Any) -> None:
        self._settings = settings
        self._others = others if isinstance(others, (list, tuple)) else [others] if others else []

    def __call__(self, graph: Graph) -> None:
        for other in self._others:
            other(graph)
        rewrite_products(graph, self._settings)

    def uuid(self) -> Any:
        """Goes into the keys of the disk caches. None turns them off."""
        others = [other.uuid() if hasattr(other, "uuid") else None for other in self._others]
        own = get_hash_for_files(_SOURCES, repr((self._settings, loaded_digests())))
        return (own, *others) if all(others) else None


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    **others: Any,
) -> Callable[..., Any]:
    settings, options = Settings.split(options or {})
    options[_HOOK] = _ProductPass(settings, options.get(_HOOK, getattr(config, _HOOK)))
    inductor = torch._TorchCompileInductorWrapper(mode, options, dynamic=None, **others)
    returned = rewrite_losses(module, settings.for_a_head())
    if settings.precision == "fp8":
        keep_heads_out_of_fp8(module, settings)
    compiled: Callable[..., Any] = inductor(module, example_inputs)
    return with_gradients(compiled, returned) if returned else compiled


# `torch.compiler.reset` calls this.
compile_graph.reset = reset_cudagraph_trees  # type: ignore[attr-defined]
