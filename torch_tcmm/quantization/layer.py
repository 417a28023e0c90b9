"""The linear layer with a packed weight."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.types import Device
from typing_extensions import Self

from torch_tcmm.fallback import validate
from torch_tcmm.quantization import state
from torch_tcmm.quantization.packing import Packed, pack, packed_linear, unpack
from torch_tcmm.quantization.plain import HALF_DTYPES, Plain, blank, check_format, dequantize
from torch_tcmm.quantization.read_only import ReadOnlyWeight
from torch_tcmm.quantization.rounding import GroupSize, round_to_nearest
from torch_tcmm.quantization.sources import layer_obstacle, matrix_of


class QuantizedLinear(torch.nn.Linear):
    """`activation(input @ weight.T + bias) + residual`, with a frozen int4, int8 or fp8 weight.

    The constructor makes a weight of zeros, for `load_state_dict` to fill. The layer multiplies in
    float16 or bfloat16: `dtype` if it is one of them, and otherwise bfloat16. A float32 input is
    rounded to that, and gives a float32 output. The input and the bias have gradients.

    It is a `torch.nn.Linear` because PEFT adapts only those. An adapter adds to the output, so
    leave `activation` unset on a layer that will be adapted.
    """

    packed_codes: Tensor
    packed_scales: Tensor
    # If there is one, column j of the codes multiplies `input[..., permutation[j]]`.
    permutation: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: torch.dtype | None = None,
        *,
        format: str,
        group_size: int | None = 128,
        activation: str | None = None,
        batch_invariant: bool | None = None,
    ) -> None:
        check_format(format, group_size)
        validate(activation, batch_invariant=batch_invariant)
        Module.__init__(self)  # Not Linear's, which would allocate a whole weight.
        self.activation = activation
        self.batch_invariant = batch_invariant
        half = half_dtype(dtype or torch.get_default_dtype())
        self._hold(pack(blank(format, (out_features, in_features), group_size, half, device)))
        zeros = Parameter(torch.zeros(out_features, dtype=dtype, device=device)) if bias else None
        self.register_parameter("bias", zeros)

    @classmethod
    def from_linear(
        cls, layer: Module, format: str, group_size: GroupSize = 128, *, symmetric: bool = False
    ) -> Self:
        """Rounds the weight of `layer` to the nearest codes. `layer` is left as it is.

        Args:
            layer: A `torch.nn.Linear`, tcmm's, or a `transformers` `Conv1D`. The new layer shares
                its bias, and takes its `activation` and `batch_invariant`.
            format: `"int4"`, `"int8"` or `"fp8"`.
            group_size: How many of a row's weights share a scale: 32, 64, 128, or None for all.
                fp8 also takes `(128, 128)`, for blocks.
            symmetric: Whether integers do without zero points. fp8 never has them.
        """
        if obstacle := layer_obstacle(layer):
            raise TypeError(f"tcmm: cannot quantize this {type(layer).__name__}: {obstacle}")
        weight = matrix_of(layer)
        plain = round_to_nearest(weight, format, group_size, symmetric, half_dtype(weight.dtype))
        return cls._like(layer, pack(plain))

    @classmethod
    def _like(cls, layer: Any, packed: Packed, permutation: Tensor | None = None) -> Self:
        """A layer with that weight, and with everything else from `layer`."""
        # Another class's attributes of these names may mean something else.
        own = vars(layer) if "batch_invariant" in vars(layer) else {}
        new = cls.__new__(cls)
        Module.__init__(new)
        new.activation, new.batch_invariant = own.get("activation"), own.get("batch_invariant")
        new._hold(packed, permutation)
        new.register_parameter("bias", layer.bias)
        return new.train(layer.training)

    def forward(self, input: Tensor, residual: Tensor | None = None) -> Tensor:
        packed, bias = self._packed(), self.bias
        dtype = result_dtype = packed.scales.dtype
        if autocast := _autocast_dtype(input):
            dtype = result_dtype = autocast
            packed = self._packed(dtype)
        elif input.dtype == torch.float32:
            result_dtype = input.dtype
        elif input.dtype != dtype:
            raise RuntimeError(
                f"tcmm: a QuantizedLinear in {dtype} takes that or float32; got {input.dtype}"
            )
        # A gather or a padded layout would hide a wrong width from the product.
        if input.dim() == 0 or input.shape[-1] != self.in_features:
            raise RuntimeError(
                f"tcmm: the input must be [..., {self.in_features}]; got {list(input.shape)}"
            )
        x = _cast(input, dtype)
        if self.permutation is not None:
            x = x.index_select(-1, self.permutation)
        output = packed_linear(
            x,
            packed,
            None if bias is None else _cast(bias, dtype),
            self.activation,
            batch_invariant=self.batch_invariant,
        )
        output = _cast(output, result_dtype)
        return output if residual is None else output + residual

    def dequantize(self) -> Tensor:
        """The `[out_features, in_features]` weight that the layer multiplies by, in its dtype."""
        weight = dequantize(self._plain())
        if self.permutation is None:
            return weight
        return weight.index_select(1, self.permutation.argsort())

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        """What `dequantize` gives, but read-only, and not expanded until its values are read."""
        if torch.compiler.is_compiling():
            return self.dequantize()  # The compiler drops it if only its dtype is used.
        like = self.packed_scales.new_empty(()).expand(self.out_features, self.in_features)
        return ReadOnlyWeight(like, self.dequantize)

    def extra_repr(self) -> str:
        shown = [f"format={self.format!r}", f"group_size={self.group_size}"]
        options = {"activation": self.activation, "batch_invariant": self.batch_invariant}
        shown += [f"{name}={value!r}" for name, value in options.items() if value is not None]
        return ", ".join([super().extra_repr(), *shown])

    def _get_name(self) -> str:
        return f"tcmm.{type(self).__name__}"

    def __prepare_scriptable__(self) -> NoReturn:
        raise RuntimeError("tcmm: a QuantizedLinear cannot be scripted; use torch.export")

    def _hold(self, packed: Packed, permutation: Tensor | None = None) -> None:
        self.in_features, self.out_features = packed.in_features, packed.out_features
        self.format, self.group_size = packed.format, packed.group_size
        self._layout = packed.layout
        self.register_buffer("packed_codes", packed.codes)
        self.register_buffer("packed_scales", packed.scales)
        self.register_buffer("permutation", permutation)

    def _packed(self, dtype: torch.dtype | None = None) -> Packed:
        scales = self.packed_scales if dtype is None else _cast(self.packed_scales, dtype)
        sizes = (self.in_features, self.out_features, self.group_size)
        return Packed(self.format, *sizes, self._layout, self.packed_codes, scales)

    def _plain(self) -> Plain:
        return unpack(self._packed())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Lets only the scales be cast, and only to half precision. So `float()` loses nothing."""
        before = {name: buffer for name, buffer in self._buffers.items() if buffer is not None}
        super()._apply(fn, recurse)
        for name, old in before.items():
            new = self.get_buffer(name)
            if new.dtype != old.dtype and not {old.dtype, new.dtype} <= set(HALF_DTYPES):
                self._buffers[name] = old.to(new.device)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        del destination[prefix + "packed_codes"], destination[prefix + "packed_scales"]
        destination.update(state.entries(self._plain(), prefix))

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Swaps the plain entries for packed ones, which PyTorch then copies or assigns."""
        shape, dtype = (self.out_features, self.in_features), self.packed_scales.dtype
        model = blank(self.format, shape, self.group_size, dtype, "meta")
        plain, permutation = state.take(state_dict, prefix, model, missing_keys, error_msgs)
        packed = self._packed()
        if plain is not None:
            packed = pack(plain)
            if permutation is None or self.permutation is None:
                # It is part of the weight, so it comes and goes with the codes.
                has_none = permutation is None
                self.permutation = None if has_none else self._new_permutation()
        state_dict[prefix + "packed_codes"] = packed.codes
        state_dict[prefix + "packed_scales"] = packed.scales
        if self.permutation is not None:
            state_dict[prefix + "permutation"] = self.permutation if plain is None else permutation
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    def _new_permutation(self) -> Tensor:
        return torch.arange(self.in_features, dtype=torch.int32, device=self.packed_codes.device)


def half_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which a layer of `dtype` multiplies. bfloat16 has float32's range."""
    return dtype if dtype in HALF_DTYPES else torch.bfloat16


def _autocast_dtype(input: Tensor) -> torch.dtype | None:
    if not torch._C._is_any_autocast_enabled() or input.is_meta:
        return None
    device = input.device.type
    if input.dtype in (torch.float32, *HALF_DTYPES) and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        return dtype if dtype in HALF_DTYPES else None
    return None


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    # Even a `to` that does nothing costs a microsecond, which decoding waits on.
    return tensor if tensor.dtype == dtype else tensor.to(dtype)
