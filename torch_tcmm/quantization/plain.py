"""A quantized weight in the layout that a `state_dict` holds, which no kernel depends on."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

CODE_DTYPES = {"int4": torch.uint8, "int8": torch.uint8, "fp8": torch.float8_e4m3fn}
BITS = {"int4": 4, "int8": 8, "fp8": 8}
GROUP_SIZES = (128, 64, 32)
HALF_DTYPES = (torch.float16, torch.bfloat16)


class Plain(NamedTuple):
    """An N x K weight whose elements are `(code - zero) * scale`, rounded to the scales' dtype."""

    format: str
    in_features: int
    group_size: int | None  # None is a whole row. The last group of a row may be short.
    codes: Tensor  # (N, K), or for int4 (N, ceil(K / 2)) with the even column in the low nibble
    scales: Tensor  # (N, groups), float16 or bfloat16
    zeros: Tensor | None  # (N, groups), uint8. fp8 has none.


def check_format(format: str, group_size: int | None) -> None:
    if format not in CODE_DTYPES:
        raise ValueError(f"tcmm: the format must be 'int4', 'int8' or 'fp8'; got {format!r}")
    if group_size is not None and (type(group_size) is not int or group_size not in GROUP_SIZES):
        raise ValueError(
            f"tcmm: group_size must be 32, 64, 128, or None for a whole row; got {group_size!r}"
        )


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def group_count(in_features: int, group_size: int | None) -> int:
    return 1 if group_size is None else ceil_div(in_features, group_size)


def blank(
    format: str,
    shape: tuple[int, int],
    group_size: int | None,
    dtype: torch.dtype,
    device: torch.types.Device,
) -> Plain:
    """A weight of zeros."""
    rows, columns = shape
    width, groups = ceil_div(columns * BITS[format], 8), group_count(columns, group_size)
    codes = torch.zeros(rows, width, dtype=CODE_DTYPES[format], device=device)
    scales = torch.zeros(rows, groups, dtype=dtype, device=device)
    zeros = None if format == "fp8" else torch.zeros_like(scales, dtype=torch.uint8)
    return Plain(format, columns, group_size, codes, scales, zeros)


def to_bytes(values: Tensor, bits: int) -> Tensor:
    """Rows of uint8 values of 4 or 8 bits, with no gaps between them."""
    if bits == 8:
        return values
    even = functional.pad(values, (0, values.shape[1] % 2))
    return even[:, 0::2] | (even[:, 1::2] << 4)


def from_bytes(data: Tensor, bits: int, count: int) -> Tensor:
    """The inverse of `to_bytes`, for rows of `count` values."""
    if bits == 4:
        data = torch.stack((data & 15, data >> 4), dim=2).flatten(1)
    return data[:, :count]


def for_each_column(of_groups: Tensor, in_features: int, group_size: int | None) -> Tensor:
    """Scales or zeros in a shape that broadcasts to the weight's."""
    if group_size is None:
        return of_groups
    whole, rest = in_features // group_size, in_features % group_size
    repeated = of_groups[:, :whole].repeat_interleave(group_size, dim=1)
    if not rest:
        return repeated
    # Not a slice of a longer repeat: Inductor 2.11's CPU code then never writes the short group.
    return torch.cat((repeated, of_groups[:, whole:].expand(-1, rest)), dim=1)


def dequantize(plain: Plain) -> Tensor:
    """The weight. A code less its zero is exact in either dtype, so only the product rounds."""
    sizes, dtype = (plain.in_features, plain.group_size), plain.scales.dtype
    values = from_bytes(plain.codes, BITS[plain.format], plain.in_features).to(dtype)
    if plain.zeros is not None:
        values = values - for_each_column(plain.zeros.to(dtype), *sizes)
    return values * for_each_column(plain.scales, *sizes)
