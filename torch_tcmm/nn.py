"""Layers whose products and element-wise work run as one tcmm kernel."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.types import Device

__all__ = ["GatedLinear", "Linear"]

_OPTIONS = ("out_dtype", "precision", "kernel", "batch_invariant")


def _validate(
    activation: str | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> None:
    """Lets the operator refuse a misspelt value now, and not in the first forward pass."""
    empty = torch.empty(0, 0, dtype=torch.float32, device="cpu")
    torch.ops.tcmm.linear(
        empty,
        empty,
        activation=activation,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on tcmm: `activation(input @ weight.T + bias) + residual`.

    Checkpoints load to and from `torch.nn.Linear`. The keyword-only arguments are those of
    `torch_tcmm.linear`, and stay as attributes of the same names.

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
        _validate(activation, precision, kernel, batch_invariant)
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation
        self.out_dtype = out_dtype
        self.precision = precision
        self.kernel = kernel
        self.batch_invariant = batch_invariant

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        output: Tensor = torch.ops.tcmm.linear(
            input,
            self.weight,
            self.bias,
            residual,
            activation=self.activation,
            out_dtype=self.out_dtype,
            precision=self.precision,
            kernel=self.kernel,
            batch_invariant=self.batch_invariant,
        )
        return output

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in ("activation", *_OPTIONS)}
        given = [f"{name}={value!r}" for name, value in values.items() if value is not None]
        return ", ".join([super().extra_repr(), *given])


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
        _validate(activation)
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
            return self._fused(input) if self._can_fuse() else self._unfused(input)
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
        if self.activation == "silu":
            return functional.silu(gate) * up
        if self.activation == "relu":
            return functional.relu(gate) * up
        if self.activation == "gelu":
            return functional.gelu(gate) * up
        if self.activation == "gelu_tanh":
            return functional.gelu(gate, approximate="tanh") * up
        raise RuntimeError(f"tcmm: unknown activation '{self.activation}'")
