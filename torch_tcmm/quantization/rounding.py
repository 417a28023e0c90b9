"""Rounds a weight to the nearest codes, with scales that span each group's range."""

import torch
from torch import Tensor
from torch.nn import functional

from torch_tcmm.quantization.plain import (
    BITS,
    Plain,
    check_format,
    for_each_column,
    group_count,
    to_bytes,
)

BLOCK = (128, 128)
GroupSize = int | tuple[int, int] | None

_LARGEST_FP8 = torch.finfo(torch.float8_e4m3fn).max


def group_shape(format: str, group_size: GroupSize) -> tuple[int, int | None]:
    """The rows and columns that share a scale. It refuses what the format does not have."""
    if isinstance(group_size, tuple):
        if (format, group_size) != ("fp8", BLOCK):
            raise ValueError(f"tcmm: the only blocks are fp8's {BLOCK}; got {format} {group_size}")
        return BLOCK
    check_format(format, group_size)
    return 1, group_size


def round_to_nearest(
    weight: Tensor, format: str, group_size: GroupSize, symmetric: bool, dtype: torch.dtype
) -> Plain:
    height, width = group_shape(format, group_size)
    sizes = (weight.shape[1], width)
    weight = weight.detach().float().contiguous()
    low, high = _ranges(weight, width)
    peak = torch.maximum(-low, high)
    # The nearest code may lie beyond the weight, and must still be finite.
    limit = torch.finfo(dtype).max / 2
    if not weight.is_meta and not (peak <= limit).all():
        raise ValueError(f"tcmm: a weight is NaN, infinite, or too large for {dtype}")

    if format == "fp8":
        scales = _rounded_up(_block_maxima(peak, height) / _LARGEST_FP8, dtype)
        scaled = weight / for_each_column(scales, *sizes)
        codes = scaled.clamp_(-_LARGEST_FP8, _LARGEST_FP8).to(torch.float8_e4m3fn)
        return Plain(format, *sizes, codes, scales, None)

    top = 2 ** BITS[format] - 1
    scales = _rounded_up((2 * peak if symmetric else high - low) / top, dtype)
    zeros = torch.full_like(low, (top + 1) // 2) if symmetric else (-low / scales).round()
    steps = (weight / for_each_column(scales, *sizes)).round_()
    values = steps.add_(for_each_column(zeros, *sizes)).clamp_(0, top).to(torch.uint8)
    return Plain(format, *sizes, to_bytes(values, BITS[format]), scales, zeros.to(torch.uint8))


def _ranges(weight: Tensor, width: int | None) -> tuple[Tensor, Tensor]:
    """Each group's least and greatest value. Zero is always in the range, as it needs a code."""
    columns = weight.shape[1]
    groups, width = group_count(columns, width), width or max(columns, 1)
    padded = functional.pad(weight, (0, groups * width - columns))
    low, high = padded.unflatten(1, (groups, width)).aminmax(dim=2)
    return low.clamp(max=0), high.clamp(min=0)


def _block_maxima(peak: Tensor, height: int) -> Tensor:
    """Gives each row the maxima of its block of rows."""
    rows = peak.shape[0]
    blocks = group_count(rows, height)
    padded = functional.pad(peak, (0, 0, 0, blocks * height - rows))
    maxima = padded.view(blocks, height, peak.shape[1]).amax(1)
    return maxima.repeat_interleave(height, dim=0)[:rows]


def _rounded_up(scales: Tensor, dtype: torch.dtype) -> Tensor:
    """A scale that was rounded down would clip its group, and one of zero cannot divide."""
    scales = scales.clamp(min=torch.finfo(torch.float32).tiny)
    nearest = scales.to(dtype)
    # The next positive number has the next bit pattern.
    return (nearest.view(torch.int16) + (nearest.float() < scales)).view(dtype)
