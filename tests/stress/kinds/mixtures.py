"""Grouped products and expert layers."""

from functools import partial

import torch

import torch_tcmm
from tests.experts.support import FORMS, grouped_reference, offsets, tolerance_of
from tests.stress.draw import MOST_ELEMENTS, rounded_up
from tests.stress.trial import Expected, Trial
from tests.support import paths, schedules
from tests.support.reference import ACTIVATIONS, with_gradients


def _dtype_and_kernel(draw, kernel):
    dtypes = paths.GROUPED[kernel].dtypes if kernel else paths.FLOATS
    return draw.in_turn(dtypes), draw.clustered(kernel, schedules.MULTICASTS[:2])


def _widths(draw, tile, matrices, least=0):
    while True:
        widths = [max(least, draw.side(step, 600)) for step in tile[1:]]
        if matrices * widths[0] * widths[1] <= MOST_ELEMENTS:
            return [rounded_up(width, 8) for width in widths] if draw.chance(0.8) else widths


def grouped(draw, kernel):
    tile, groups, form = draw.tile(kernel), round(24 ** draw.random()), draw.choice(list(FORMS))
    sizes = [0 if draw.chance(0.15) else draw.side(tile[0] // 2, 300) for _ in range(groups)]
    lines = sum(sizes) + draw.choice((0, 0, draw.side(tile[0], 300)))
    n, k = _widths(draw, tile, groups)
    shapes = {
        "rows": ((lines, k), (groups, k, n)),
        "inner": ((k, lines), (lines, n)),
        "columns": ((groups, n, k), (k, lines)),
    }
    dtype, kernel = _dtype_and_kernel(draw, kernel)
    a, b = (
        draw.integers(shape, dtype, draw.mostly(layout))
        for shape, layout in zip(shapes[form], FORMS[form], strict=True)
    )
    bias = [draw.integers((groups, n), dtype, draw.mostly("N"))] * draw.chance(0.3)
    out_dtype = torch.float32 if dtype in paths.HALVES and draw.chance(0.3) else dtype
    offs = offsets(sizes)
    exact = grouped_reference(a.double(), b.double(), offs, *(t.double() for t in bias))
    tensors = a, b, offs.to(draw.device, non_blocking=True), *bias
    call = partial(torch_tcmm.grouped_mm, *tensors, out_dtype=out_dtype, kernel=kernel)
    return Trial(lambda: [call()], [Expected(exact, out_dtype)])


def _through_every_expert(x, gate_up_weight, down_weight, weight, *, index, activation):
    """Unlike a loop over each expert's tokens, this never waits for the GPU."""
    gate, up = (x @ gate_up_weight.mT).chunk(2, dim=2)
    rows = (ACTIVATIONS[activation](gate) * up) @ down_weight.mT
    shares = weight.new_zeros(len(x), len(rows) + 1).scatter_add(1, index, weight)
    return (rows * shares.T[:-1, :, None]).sum(0)


def experts(draw, kernel):
    tile, count = draw.tile(kernel), draw.randint(1, 8)
    tokens, slots = max(1, draw.side(tile[0], 400)), draw.randint(1, 4)
    inner, hidden = _widths(draw, tile, 2 * count, least=5)
    dtype, kernel = _dtype_and_kernel(draw, kernel)
    sizes = count, tokens, slots, inner, hidden
    return _layer(draw, sizes, dtype, kernel, draw.in_turn("NNTT"), share_of_inference=0.3)


def few_tokens(draw, kernel):
    count, tokens, slots = round(40 ** draw.random()), draw.randint(1, 16), draw.randint(1, 16)
    inner, hidden = _widths(draw, (0, 128, 256), 2 * count, least=5)
    sizes = count, tokens, slots, inner, hidden
    return _layer(draw, sizes, draw.in_turn(paths.HALVES), kernel, "N", share_of_inference=1)


def _layer(draw, sizes, dtype, kernel, layout, share_of_inference):
    count, tokens, slots, inner, hidden = sizes

    def weights(rows, columns):
        """The pre-activations are exact, and about 1."""
        unit = 0.5 ** (1 + columns.bit_length() // 2)
        return draw.integers((count, rows, columns), dtype, draw.mostly(layout), unit=unit)

    tensors = [
        draw.integers((tokens, hidden), dtype, draw.mostly("N"), unit=0.5),
        weights(2 * inner, hidden),
        weights(hidden, inner),
        draw.integers((tokens, slots), dtype, draw.mostly("N"), unit=0.25),
    ]
    # Uneven, and with some slots skipped
    index = (torch.rand(tokens, slots, device=draw.device) ** 2 * (count + 0.5)).long()
    activation, upstream = draw.choice(list(ACTIVATIONS)), draw.integers((tokens, hidden), dtype)

    def ours(*tensors):
        options = {"activation": activation, "kernel": kernel}
        return torch_tcmm.experts(*tensors[:3], index, tensors[3], **options)

    dense = partial(_through_every_expert, index=index, activation=activation)
    trains = not draw.chance(share_of_inference)
    wide = [tensor.double() for tensor in tensors]
    values = with_gradients(dense, wide, upstream) if trains else [dense(*wide)]
    # Each result gets a few roundings of its largest element, or of a typical one if all cancel.
    typical = [1, 1, 1, 1, hidden**0.5] if trains else [1]
    expected = [
        Expected(value, dtype, tolerance_of(dtype) * (value.abs().max() + size))
        for value, size in zip(values, typical, strict=True)
    ]
    return Trial(
        lambda: with_gradients(ours, tensors, upstream) if trains else [ours(*tensors)], expected
    )
