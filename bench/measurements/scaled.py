"""One product of scaled fp8 operands beside torch._scaled_mm: its time, and its error."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torch_tcmm
from bench.measurements.overridden import recorded_row
from bench.measurements.products import RIDGE
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.check import Lines, relative_error, require_close, sampled_lines
from bench.method.inputs import random_sets
from bench.method.timing import time_in_graphs
from bench.report.results import ERROR, OURS, PEER_ERROR, Row
from bench.scalings import BLOCK, SCALINGS, ScaledCall, scale_shape, spread

PEER = "_scaled_mm"
SCALES = (0.5, 1.5)  # They differ, so that a scale read from the wrong place fails the check
# As shares of a typical sum. The tensor cores keep about 14 bits of theirs.
SLACK, FAST_SLACK = 2**-7, 2**-4
ERROR_LIMIT = 1.25  # As a multiple of the peer's error, neither with fast accumulation
FLOAT32_ERROR = 1e-6  # An error below this is float32's own


class Operands(NamedTuple):
    a: Tensor
    b: Tensor
    scale_a: Tensor
    scale_b: Tensor
    bias: Tensor | None


def scaled_sets(call: ScaledCall, device: str) -> list[Operands]:
    """The scales rotate with their operands, and have the strides that the peer needs."""
    tile_a, tile_b = SCALINGS[call.scaling]
    sets_of = partial(random_sets, device=device, bytes_of_set=(call.m + call.n) * call.k)
    lefts = sets_of([((call.m, call.k), "N")], call.a_dtype)
    rights = sets_of([((call.k, call.n), "T")], torch.float8_e4m3fn)
    scale_layouts = [
        (scale_shape(tile_a, call.m, call.k), "T" if tile_a == (1, BLOCK) else "N"),
        (scale_shape(tile_b, call.n, call.k)[::-1], "T" if tile_b == (BLOCK, BLOCK) else "N"),
    ]
    scales = sets_of(scale_layouts, torch.float32)
    bias = torch.randn(call.n, dtype=torch.bfloat16, device=device) if call.bias else None
    return [
        Operands(a, b, scale_a.uniform_(*SCALES), scale_b.uniform_(*SCALES), bias)
        for (a,), (b,), (scale_a, scale_b) in zip(lefts, rights, scales, strict=True)
    ]


def lines_of(result: Tensor, call: ScaledCall, operands: Operands) -> Lines:
    tile_a, tile_b = SCALINGS[call.scaling]
    a = operands.a.double() * spread(operands.scale_a, tile_a, call.m, call.k)
    b = operands.b.double() * spread(operands.scale_b.T, tile_b, call.n, call.k).T
    return sampled_lines(result, a, b, [] if operands.bias is None else [operands.bias])


def both_sides(
    out_dtype: torch.dtype, fast: bool, options: dict[str, Any]
) -> dict[str, Callable[..., Tensor]]:
    ours = partial(torch.ops.tcmm.scaled_mm, out_dtype=out_dtype, fast_accumulate=fast, **options)
    return {OURS: ours, PEER: partial(torch._scaled_mm, out_dtype=out_dtype, use_fast_accum=fast)}


def measure_scaled(call: ScaledCall, card: Card, settings: Settings) -> Row:
    sets = scaled_sets(call, card.device)
    calls = {
        name: [partial(function, *operands) for operands in sets]
        for name, function in both_sides(torch.bfloat16, call.fast, settings.options).items()
    }
    with torch_tcmm.record() as products:
        result = calls[OURS][0]()
    ours = lines_of(result, call, sets[0])
    del result
    for values, exact in ours:
        require_close(values, exact, (FAST_SLACK if call.fast else SLACK) * call.k**0.5)
    theirs = lines_of(calls[PEER][0](), call, sets[0])

    row = recorded_row(products)
    row.figures = {ERROR: relative_error(ours), PEER_ERROR: relative_error(theirs)}
    row.seconds = time_in_graphs(card, calls, settings.budget)
    row.flops, row.bytes = call.shape.flops, call.shape.bytes_moved(torch.bfloat16)
    row.memory_bound = row.flops < row.bytes * RIDGE[1]
    return row


def measure_sums(data: str, call: ScaledCall, card: Card, settings: Settings) -> Row:
    """The error of the sums alone: the operands are exact, and the output is float32."""
    operands = scaled_sets(call, card.device)[0]
    if data == "positive":
        for operand in operands.a, operands.b:
            operand.copy_(operand.float().abs())
    errors = {}
    # The peer has no fast accumulation under block scales.
    for fast in (False,) if SCALINGS[call.scaling][0][1] == BLOCK else (False, True):
        for name, function in both_sides(torch.float32, fast, settings.options).items():
            lines = lines_of(function(*operands), call, operands)
            errors[name + " fast" * fast] = relative_error(lines)
    is_close = errors[OURS] <= max(ERROR_LIMIT * errors[PEER], FLOAT32_ERROR)
    return Row(figures=errors, error="" if is_close else f"past {ERROR_LIMIT}x the error of {PEER}")
