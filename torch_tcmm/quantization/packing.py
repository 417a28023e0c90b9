"""The layout in which a layer holds its weight, and the product with it.

csrc/core/packed.h describes the layout. No other Python module knows it; the others rely
only on these facts:

- `codes` is an integer tensor, so that casting a model leaves it alone.
- `scales.to(dtype)` moves a packed weight between float16 and bfloat16.
- `pack` and `unpack` return new contiguous tensors on the same device, which may be meta, and
  their shapes depend on no value.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from torch_tcmm._library import ops
from torch_tcmm.quantization.plain import (
    BITS,
    CODE_DTYPES,
    Plain,
    ceil_div,
    from_bytes,
    group_count,
    to_bytes,
)

LAYOUT = 1
BAND_ROWS = 128  # Columns are padded to a multiple of this too.
_FP8_NAN = 0x7F

# A code's row is (band, pair, row of the pair). Its column is (slab, step of 16, half of the step,
# thread of the quad, neighbour). A word holds the fragments of a step in 4 bits, and of half a step
# in 8, and a code's neighbour is 16 bits above it.
_ORDERS = {4: (0, 3, 1, 6, 4, 7, 5, 2), 8: (0, 3, 1, 6, 4, 5, 7, 2)}


class Packed(NamedTuple):
    format: str
    in_features: int
    out_features: int
    group_size: int | None
    layout: int  # A pickled layer keeps its buffers as they were packed.
    codes: Tensor  # (bands, bytes)
    scales: Tensor  # (bands, groups, pairs of rows, 2, 2)


def pack(plain: Plain) -> Packed:
    bits, rows = BITS[plain.format], plain.codes.shape[0]
    bands, columns = _padded(rows, plain.in_features)
    groups = group_count(columns, plain.group_size)
    codes = from_bytes(plain.codes.view(torch.uint8), bits, plain.in_features)
    codes = _pad_to(codes, bands * BAND_ROWS, columns)
    if plain.zeros is None:
        # The kernel's arithmetic would take a NaN code for a number, so its group's zero is NaN.
        by_groups = codes.view(len(codes), groups, plain.group_size or columns)
        zeros = torch.where((by_groups & _FP8_NAN == _FP8_NAN).any(2), torch.nan, 0)
    else:
        zeros = _pad_to(plain.zeros, bands * BAND_ROWS, groups)
        # A code of 0 past the last column could overflow float16, and Inf times x's padding is NaN.
        if plain.in_features < columns:
            codes[:rows, plain.in_features :] = plain.zeros[:, -1:]
    scales = _pad_to(plain.scales, bands * BAND_ROWS, groups)
    both = torch.stack((scales, zeros.to(scales.dtype))).view(2, bands, BAND_ROWS // 2, 2, groups)

    ordered = codes.view(_digits(bands, columns, bits)).permute(_ORDERS[bits])
    data = to_bytes(ordered.reshape(bands, BAND_ROWS * columns), bits)
    sizes = plain.in_features, rows, plain.group_size
    return Packed(plain.format, *sizes, LAYOUT, _copy(data), _copy(both.permute(1, 4, 2, 0, 3)))


def unpack(packed: Packed) -> Plain:
    if packed.layout != LAYOUT:
        raise RuntimeError(
            f"tcmm: this weight is packed in layout {packed.layout}, and this version reads "
            f"layout {LAYOUT}. Save its state_dict with the version that packed it"
        )
    bits, rows, width = BITS[packed.format], packed.out_features, packed.in_features
    bands, columns = _padded(rows, width)
    order, digits = _ORDERS[bits], _digits(bands, columns, bits)
    ordered = from_bytes(packed.codes, bits, BAND_ROWS * columns).reshape(
        [digits[i] for i in order]
    )
    codes = ordered.permute([order.index(i) for i in range(len(order))])
    data = to_bytes(codes.reshape(bands * BAND_ROWS, columns)[:rows, :width], bits)

    both = packed.scales.permute(3, 0, 2, 4, 1).flatten(1, 3)
    scales, zeros = map(_copy, both[:, :rows, : group_count(width, packed.group_size)])
    points = None if packed.format == "fp8" else zeros.to(torch.uint8)
    typed = _copy(data).view(CODE_DTYPES[packed.format])
    return Plain(packed.format, width, packed.group_size, typed, scales, points)


def packed_linear(
    x: Tensor,
    packed: Packed,
    bias: Tensor | None,
    activation: str | None,
    *,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """`activation(x @ weight.T + bias)`. `x`, `bias` and the scales have one dtype."""
    output: Tensor = ops._packed_product.default(
        x,
        packed.codes,
        packed.scales,
        bias,
        format=packed.format,
        out_features=packed.out_features,
        in_features=packed.in_features,
        group_size=packed.group_size,
        layout=packed.layout,
        activation=activation,
        kernel_name=kernel,
        batch_invariant=batch_invariant,
    )
    return output


def _padded(rows: int, columns: int) -> tuple[int, int]:
    """The bands, and the columns."""
    return ceil_div(rows, BAND_ROWS), ceil_div(columns, BAND_ROWS) * BAND_ROWS


def _digits(bands: int, columns: int, bits: int) -> tuple[int, ...]:
    steps = 16 // bits
    return bands, BAND_ROWS // 2, 2, columns // (16 * steps), steps, 2, 4, 2


def _pad_to(matrix: Tensor, rows: int, columns: int) -> Tensor:
    padding = (0, columns - matrix.shape[1], 0, rows - matrix.shape[0])
    return functional.pad(matrix, padding).contiguous()


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
