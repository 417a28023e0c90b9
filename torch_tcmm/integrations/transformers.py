"""`experts_implementation="tcmm"`: the forward pass of `transformers`' expert layers.

It reads the layer afresh on each call, since LoRA and FSDP replace the weights between calls.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import activations
from transformers.integrations.moe import (
    ALL_EXPERTS_FUNCTIONS,
    _default_apply_gate,
    grouped_mm_experts_forward,
)

from torch_tcmm._library import ops
from torch_tcmm.expert_layers import IMPLEMENTATION, options_of
from torch_tcmm.fallback import is_foreign, refuse_if_invariant

_ACTIVATIONS: dict[object, str] = {
    activations.SiLUActivation: "silu",
    nn.SiLU: "silu",
    nn.functional.silu: "silu",
    nn.ReLU: "relu",
    activations.GELUActivation: "gelu",
    activations.GELUTanh: "gelu_tanh",
    activations.NewGELUActivation: "gelu_tanh",
}


def forward(layer: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
    """The names are those that some models pass as keywords."""
    up, down = layer.gate_up_proj if layer.has_gate else layer.up_proj, layer.down_proj
    options = options_of(layer)
    if is_foreign(up) or is_foreign(down):
        refuse_if_invariant("the experts' weights are quantized", options.get("batch_invariant"))
        return grouped_mm_experts_forward(layer, hidden_states, top_k_index, top_k_weights)

    x = _cast(hidden_states, _working_dtype(up))
    if activation := _fused_activation(layer):
        if layer.is_transposed:
            up, down = up.mT, down.mT
        weight = _fitted(top_k_weights, x.dtype)
        y = ops.experts.default(x, up, down, top_k_index, weight, activation=activation, **options)
    else:
        if not layer.is_transposed:
            up, down = up.mT, down.mT
        y = _unfused(layer, x, up, down, top_k_index, top_k_weights)
    return _cast(y, hidden_states.dtype)


def _fused_activation(layer: Any) -> str | None:
    """The activation with which `experts` computes this layer, if it can."""
    if not layer.has_gate or layer.has_bias or not layer.is_concatenated or _has_norm(layer):
        return None
    # Dynamo does not know that a bound method's `__func__` is this function.
    if type(layer)._apply_gate is not _default_apply_gate or "_apply_gate" in layer.__dict__:
        return None
    function = layer.act_fn
    return _ACTIVATIONS.get(type(function) if isinstance(function, nn.Module) else function)


def _unfused(layer: Any, x: Tensor, up: Tensor, down: Tensor, index: Tensor, weight: Tensor) -> Any:
    """The layer's own gate and norm around two grouped products. `up` and `down` are K x N."""
    up_bias = down_bias = None
    if layer.has_bias:
        up_bias = layer.gate_up_proj_bias if layer.has_gate else layer.up_proj_bias
        down_bias = layer.down_proj_bias
    options, experts = options_of(layer), up.shape[0]

    offs, rows = ops._route.default(index, experts)
    z = ops.grouped_mm.default(ops._spread_rows.default(x, rows), up, offs, up_bias, **options)
    gated = layer._apply_gate(z) if layer.has_gate else layer.act_fn(z)
    y = ops.grouped_mm.default(_cast(gated, x.dtype), down, offs, down_bias, **options)
    if _has_norm(layer):
        places = torch.arange(y.shape[0], dtype=offs.dtype, device=offs.device)
        # Skipped rows lie past the last offset, and borrow the last expert's norm.
        owners = torch.searchsorted(offs, places, right=True).clamp(max=experts - 1)
        y = layer._apply_post_expert_norm(y, owners)
    return ops._sum_rows.default(y, rows, _fitted(weight, y.dtype))


def _has_norm(layer: Any) -> bool:
    return bool(layer.__dict__.get("has_post_expert_norm"))  # transformers 5.17 lacks the flag


def _working_dtype(weight: Tensor) -> torch.dtype:
    """The input is cast before it is gathered, so autocast's choice is needed ahead of time."""
    if torch._C._is_any_autocast_enabled() and weight.dtype != torch.float64 and not weight.is_meta:
        device = weight.device.type
        if torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
    return weight.dtype


def _fitted(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Routing weights must have the rows' dtype or float32."""
    return weight if weight.dtype == dtype else _cast(weight, torch.float32)


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    # Even a `to` that does nothing costs a microsecond, which decoding waits on.
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


ALL_EXPERTS_FUNCTIONS.register(IMPLEMENTATION, forward)
