"""compressed-tensors: signed integers, in words along K or one to a byte, and fp8."""

from typing import NamedTuple

import torch
from torch import Tensor

from torch_tcmm.quantization.checkpoints.settings import (
    WHOLE,
    Config,
    block_size,
    group_size,
    require,
    section,
)
from torch_tcmm.quantization.checkpoints.stored import Stored, Weight, from_words, word_count
from torch_tcmm.quantization.plain import BITS

_METHOD = "compressed-tensors"
_FORMATS = ("pack-quantized", "int-quantized", "float-quantized", "naive-quantized")


class _Scheme(NamedTuple):
    format: str
    height: int  # Of the block that shares a scale
    width: int
    is_symmetric: bool
    is_reordered: bool


class Reader:
    names = (
        *("weight", "weight_packed", "weight_shape"),
        *("weight_scale", "weight_zero_point", "weight_g_idx"),
        # These are for activations, which tcmm does not round.
        *("input_scale", "input_zero_point", "output_scale", "output_zero_point"),
    )

    def __init__(self, config: Config) -> None:
        require(_METHOD, config, "format", (*_FORMATS, "mixed-precision"), None)
        require(_METHOD, config, "quantization_status", ("compressed", "frozen"), "compressed")
        require(_METHOD, section(_METHOD, config, "sparsity_config"), "format", ("dense",), "dense")
        if section(_METHOD, config, "transform_config").get("config_groups"):
            raise ValueError(f"tcmm: cannot load a {_METHOD} checkpoint with a transform_config")
        named = section(_METHOD, config, "config_groups")
        groups = [section(_METHOD, named, name) for name in named]
        self._schemes = [_scheme(group) for group in groups if group.get("weights")]
        if not self._schemes:
            raise ValueError(f"tcmm: this {_METHOD} checkpoint's config_groups quantize no weight")

    def read(self, layer: Stored) -> Weight:
        """Takes the scheme that the tensors fit, since its targets may be outdated module names."""
        refusals = []
        # An asymmetric scheme goes first, so that a zero point is never overlooked.
        for scheme in sorted(self._schemes, key=lambda scheme: scheme.is_symmetric):
            try:
                return _read(layer, scheme)
            except ValueError as refusal:
                refusals.append(str(refusal))
        raise ValueError("; or ".join(dict.fromkeys(refusals)))


def _scheme(group: Config) -> _Scheme:
    require(_METHOD, group, "format", _FORMATS, _FORMATS[0])
    weights = section(_METHOD, group, "weights")
    is_float = require(_METHOD, weights, "type", ("int", "float"), "int") == "float"
    bits = require(_METHOD, weights, "num_bits", (8,) if is_float else (4, 8), 8)
    allowed = (True,) if is_float else (True, False)
    is_symmetric = require(_METHOD, weights, "symmetric", allowed, True)
    blocks = {
        "tensor": (WHOLE, WHOLE),
        "channel": (1, WHOLE),
        "group": (1, group_size(_METHOD, weights)),
        "block": block_size(_METHOD, weights, "block_structure", 128),
    }
    default = "group" if weights.get("group_size") else "tensor"
    height, width = blocks[require(_METHOD, weights, "strategy", blocks, default)]
    is_reordered = weights.get("actorder") in (True, "group", "dynamic")
    return _Scheme("fp8" if is_float else f"int{bits}", height, width, is_symmetric, is_reordered)


def _read(layer: Stored, scheme: _Scheme) -> Weight:
    shape, bits = (layer.out_features, layer.in_features), BITS[scheme.format]
    zeros = None
    scales = layer.block_scales("weight_scale", scheme.height, scheme.width)
    if scheme.format == "fp8":
        values = layer.get("weight", *shape, dtype=torch.float8_e4m3fn)
    else:
        if "weight" in layer.tensors:
            values = _unsigned(layer, "weight", bits, *shape)
        else:
            words = word_count(layer.in_features, bits)
            packed = layer.get("weight_packed", layer.out_features, words, dtype=torch.int32)
            values = from_words(packed, bits, layer.in_features)
        zeros = _zeros(layer, scheme, scales)
    groups = layer.groups_of(scheme.width)
    if scheme.is_reordered or "weight_g_idx" in layer.tensors:
        index = layer.get("weight_g_idx", layer.in_features)
        groups = groups if (index == -1).all() else index  # -1 marks one that was never set.
    return layer.weight(scheme.format, values, scales, zeros, groups)


def _zeros(layer: Stored, scheme: _Scheme, scales: Tensor) -> Tensor:
    name, bits, (rows, count) = "weight_zero_point", BITS[scheme.format], scales.shape
    if scheme.is_symmetric:
        if name in layer.tensors and layer.get(name).any():
            layer.refuse(name, "is not zero, but the scheme is symmetric")
        return torch.full_like(scales, 1 << (bits - 1), dtype=torch.uint8)
    if layer.get(name).dtype == torch.int32:
        return from_words(layer.get(name, word_count(rows, bits), count).T, bits, rows).T
    _unsigned(layer, name, bits)
    return (layer.block_scales(name, scheme.height, scheme.width) + (1 << (bits - 1))).byte()


def _unsigned(layer: Stored, name: str, bits: int, *shape: int) -> Tensor:
    """Signed values with the offset that the packed ones have."""
    values = layer.get(name, *shape, dtype=torch.int8).view(torch.uint8) + (1 << (bits - 1))
    if bits == 4 and (values > 15).any():
        layer.refuse(name, "has a value that does not fit in 4 bits")
    return values
