"""Layers whose products and element-wise work run as one tcmm kernel."""

from typing import Any

import torch
from torch import Tensor
from torch.types import Device

from torch_tcmm import fallback
from torch_tcmm.activations import activate
from torch_tcmm.fallback import is_foreign, validate
from torch_tcmm.quantization.layer import QuantizedLinear

__all__ = ["GatedLinear", "Linear", "QuantizedLinear"]

_OPTIONS = ("out_dtype", "precision", "kernel", "batch_invariant")


def _given_options(layer: torch.nn.Module) -> list[str]:
    values = {name: vars(layer).get(name) for name in ("activation", *_OPTIONS)}
    return [f"{name}={value!r}" for name, value in values.items() if value is not None]


def _prepare_scriptable(layer: Any) -> Any:
    """TorchScript cannot catch the planner's refusal, so the planner is asked now."""
    vars(layer).pop("_script_obstacle", None)
    options = (layer.precision, layer.kernel, layer.batch_invariant)
    if cause := fallback.plan_obstacle(layer.weight, options):
        layer._script_obstacle = cause
    return layer


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on tcmm: `activation(input @ weight.T + bias) + residual`.

    Checkpoints load to and from `torch.nn.Linear`. The keyword-only arguments are those of
    `torch_tcmm.linear`, and stay as attributes of the same names. What tcmm cannot serve goes to
    PyTorch, or raises under `batch_invariant`.

    An adapter such as LoRA adds to this layer's output, so after its activation. Leave
    `activation` unset on a layer that will be adapted.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: torch.dtype | None = None,
        *,
        activation: str | None = None,
        out_dtype: torch.dtype | None = None,
        precision: str | None = None,
        kernel: str | None = None,
        batch_invariant: bool | None = None,
    ) -> None:
        validate(activation, precision, kernel, batch_invariant)
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation
        self.out_dtype = out_dtype
        self.precision = precision
        self.kernel = kernel
        self.batch_invariant = batch_invariant
        self._is_hand_built = True  # convert makes this class too, and revert must tell them apart

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        cause: str | None = None
        if torch.jit.is_scripting() and hasattr(self, "_script_obstacle"):
            cause = self._script_obstacle  # type: ignore[assignment]
        weight, bias = self.weight, self.bias
        # Called here, so that a scripted layer's own graph names the operator.
        if torch.jit.is_scripting() and fallback.script_obstacle(input, weight, cause) is None:
            output: Tensor = torch.ops.tcmm.linear(
                input,
                weight,
                bias,
                residual,
                activation=self.activation,
                out_dtype=self.out_dtype,
                precision=self.precision,
                kernel=fallback.kernel_or_any(self.kernel),
                batch_invariant=self.batch_invariant,
            )
            return output
        options = (self.precision, self.kernel, self.batch_invariant)
        return fallback.linear(
            input, weight, bias, residual, self.activation, self.out_dtype, options, False, cause
        )

    def extra_repr(self) -> str:
        # Not super(): torchao keeps this method bound to a layer that may be reverted later.
        return ", ".join([torch.nn.Linear.extra_repr(self), *_given_options(self)])

    def _get_name(self) -> str:
        return f"tcmm.{type(self).__name__}"

    __prepare_scriptable__ = _prepare_scriptable


class _Conv1D(torch.nn.Module):
    """The forward pass of `transformers`' Conv1D, a linear layer that stores `weight.T`."""

    def forward(self: Any, x: Tensor) -> Tensor:
        cause: str | None = None
        if torch.jit.is_scripting() and hasattr(self, "_script_obstacle"):
            cause = self._script_obstacle
        weight, bias = self.weight, self.bias
        if torch.jit.is_scripting() and fallback.script_obstacle(x, weight, cause) is None:
            output: Tensor = torch.ops.tcmm.linear(
                x,
                weight.t(),
                bias,
                out_dtype=self.out_dtype,
                precision=self.precision,
                kernel=fallback.kernel_or_any(self.kernel),
                batch_invariant=self.batch_invariant,
            )
            return output
        options = (self.precision, self.kernel, self.batch_invariant)
        return fallback.linear(x, weight, bias, None, None, self.out_dtype, options, True, cause)

    def __repr__(self) -> str:
        return ", ".join([super().__repr__().removesuffix(")"), *_given_options(self)]) + ")"

    __prepare_scriptable__ = _prepare_scriptable


def _is_bare_product(layer: torch.nn.Module) -> bool:
    """Whether calling `layer` does nothing but multiply by its weight."""
    return (
        type(layer) is Linear
        and layer.bias is None
        and layer.activation is None
        and "forward" not in layer.__dict__
        and not (layer._forward_pre_hooks or layer._forward_hooks)
        and not (layer._backward_pre_hooks or layer._backward_hooks)
    )


class GatedLinear(torch.nn.Module):
    """`activation(gate_proj(input)) * up_proj(input)` in one kernel: SwiGLU by default.

    The two projections have no bias, are named as in Llama's checkpoints, and hold the options.
    If either is wrapped, hooked or replaced, as by LoRA or offloading, they are called one after
    the other.
    """

    # A constant, so that TorchScript compiles only the branch that suits the projections.
    __constants__ = ("_script_is_fused",)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        device: Device = None,
        dtype: torch.dtype | None = None,
        activation: str = "silu",
        out_dtype: torch.dtype | None = None,
        precision: str | None = None,
        kernel: str | None = None,
        batch_invariant: bool | None = None,
    ) -> None:
        if activation is None:
            raise TypeError("GatedLinear needs an activation, such as 'silu'; got None")
        validate(activation)
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.activation = activation
        self._script_is_fused = False
        self.gate_proj, self.up_proj = (
            Linear(
                in_features,
                out_features,
                bias=False,
                device=device,
                dtype=dtype,
                out_dtype=out_dtype,
                precision=precision,
                kernel=kernel,
                batch_invariant=batch_invariant,
            )
            for _ in range(2)
        )

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            is_fused = self._can_fuse() and not any(
                map(is_foreign, (input, self.gate_proj.weight, self.up_proj.weight))
            )
            return self._fused(input) if is_fused else self._unfused(input)
        if self._script_is_fused:
            return self._fused(input)
        return self._unfused(input)

    def extra_repr(self) -> str:
        return f"activation={self.activation!r}"

    def __prepare_scriptable__(self) -> "GatedLinear":
        self._script_is_fused = self._can_fuse()
        return self

    def _can_fuse(self) -> bool:
        gate, up = self.gate_proj, self.up_proj
        return (
            _is_bare_product(gate)
            and _is_bare_product(up)
            and all(getattr(gate, name) == getattr(up, name) for name in _OPTIONS)
        )

    def _fused(self, input: Tensor) -> Tensor:
        output: Tensor = torch.ops.tcmm.gated_linear(
            input,
            self.gate_proj.weight,
            self.up_proj.weight,
            activation=self.activation,
            out_dtype=self.gate_proj.out_dtype,
            precision=self.gate_proj.precision,
            kernel=self.gate_proj.kernel,
            batch_invariant=self.gate_proj.batch_invariant,
        )
        return output

    def _unfused(self, input: Tensor) -> Tensor:
        gate: Tensor = self.gate_proj(input)
        up: Tensor = self.up_proj(input)
        return activate(self.activation, gate) * up
