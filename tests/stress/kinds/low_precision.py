"""Products with 8-bit operands, and with packed weights."""

from functools import partial

import torch

import torch_tcmm
from tests.fp8 import support as fp8
from tests.quantization.products import FORMS, exact_and_bound, random_weight
from tests.quantization.support import FORMATS
from tests.stress.draw import rounded_up
from tests.stress.trial import Expected, Trial
from tests.support import paths
from tests.support.reference import ACTIVATIONS, product
from torch_tcmm._library import ops
from torch_tcmm.quantization.packing import BAND_ROWS, LAYOUT, packed_linear

LONGEST_FAST_SUM = 8192  # A longer one could outgrow the bits that the tensor cores keep


def scaled(draw, kernel):
    m, n, k = draw.shape(draw.tile(kernel))
    is_fast = kernel in fp8.FAST or draw.chance(0.2)
    recipes = fp8.CONSTANT_RECIPES if is_fast else fp8.RECIPES + fp8.MIXED_RECIPES
    case = fp8.Scaled(
        m,
        n,
        min(k, LONGEST_FAST_SUM) if is_fast else k,
        draw.device,
        draw.clustered(kernel),
        formats=draw.choice(fp8.HOPPER_FORMATS if kernel in paths.FP8 else fp8.FORMATS),
        recipe=draw.choice(recipes),
        a=draw.mostly("N+aligned"),
        b=draw.mostly("T+aligned"),
        scales=draw.choice(("N", "T", "N+offset", "N+step")),
        bias=draw.choice((None, None, (n,), (n,), (m, 1), (m, n))),
        bias_dtype=draw.choice(fp8.OUT_DTYPES),
        out_dtype=draw.choice(fp8.OUT_DTYPES),
        fast_accumulate=is_fast,
        batch_invariant=draw.chance(0.2) or None,
    )
    return _scaled_trial(case)


def scaled_layer(draw, kernel):
    """The usual calls, which have kernels of their own."""
    tile = draw.tile(kernel)
    m, n, k = draw.shape(tile)
    tensor, row, blocks = fp8.RECIPES[:3]
    e4m3, mixed = fp8.HOPPER_FORMATS[0], draw.choice(fp8.HOPPER_FORMATS[1:4])
    recipe, formats = draw.in_turn([(tensor, e4m3), (blocks, e4m3), (row, e4m3), (row, mixed)])
    if draw.in_turn([True, True, False, False, False]):
        m, n, k = 12 * tile[0] + m % tile[0] + 1, 11 * tile[1], draw.randint(129, 700)  # Two waves
    n, is_fast = rounded_up(n, 8), kernel in fp8.FAST
    case = fp8.Scaled(
        m,
        n,
        min(k, LONGEST_FAST_SUM),
        draw.device,
        draw.clustered(kernel),
        formats=formats,
        recipe=row if is_fast else recipe,
        bias=draw.choice((None, (n,))),
        out_dtype=draw.choice(paths.HALVES),
        fast_accumulate=is_fast,
    )
    return _scaled_trial(case)


def _scaled_trial(case):
    tensors = case.tensors()
    expected = Expected(fp8.reference(*tensors), case.out_dtype)
    return Trial(lambda: [torch_tcmm.scaled_mm(*tensors, **case.options)], [expected])


def siblings(draw, kernel):
    """Each product reads one matrix, or its transpose, on either side."""
    rows, columns, _ = draw.shape(draw.tile(kernel))
    dtype = draw.choice(paths.HALVES)
    common = draw.integers((rows, columns), dtype, draw.mostly("N+aligned"))
    calls, expected = [], []
    for _ in range(draw.randint(2, 3)):
        a = draw.choice((common, common.T))
        b = draw.integers((a.shape[1], draw.side(128, 500)), dtype, draw.layout())
        a, b = draw.choice(((a, b), (b.T, a.T)))
        added = [
            draw.integers(shape, dtype) if draw.chance(0.3) else None
            for shape in (b.shape[1:], (len(a), b.shape[1]))
        ]
        calls.append((a, b, *added, draw.chance(0.3)))
        exact = product(a, b) + sum(tensor.double() for tensor in added if tensor is not None)
        expected.append(Expected(exact, torch.float32 if calls[-1][-1] else dtype))
    *tensors, wide = zip(*calls, strict=True)
    options = {"wide": wide, "precision": "fp8", "kernel_name": draw.clustered(kernel)}
    return Trial(lambda: ops._sibling_products(*tensors, **options), expected)


def packed(draw, kernel):
    m, n, k = draw.shape(draw.tile(kernel))
    group_size, dtype = draw.choice(FORMS)
    weight = random_weight(draw.choice(FORMATS), n, k, group_size, dtype, device=draw.device)
    x = draw.normal((m, k), dtype, draw.mostly("N+aligned"))
    bias = draw.normal((n,), dtype, draw.layout()) if draw.chance(0.5) else None
    activation = draw.choice(list(ACTIVATIONS)) if draw.chance(0.3) else None
    options = {"kernel": kernel, "batch_invariant": draw.chance(0.2) or None}
    exact, bound = exact_and_bound(x, weight.matrix, bias, activation)
    return Trial(
        lambda: [packed_linear(x, weight.packed, bias, activation, **options)],
        [Expected(exact, dtype, bound)],
    )


def packed_layer(draw, kernel):
    """The usual calls, which have kernels of their own."""
    m, n, k = draw.shape(draw.tile(kernel))
    n, weights = rounded_up(n, 8), [("int4", 32), *((format, 128) for format in FORMATS)]
    (format, group_size), dtype = draw.in_turn([(w, d) for w in weights for d in paths.HALVES])
    weight = random_weight(format, n, k, group_size, dtype, device=draw.device)
    x = draw.normal((m, k), dtype, "N+aligned")
    bias = draw.normal((n,), dtype) if draw.chance(0.5) else None
    exact, bound = exact_and_bound(x, weight.matrix, bias)
    call = partial(packed_linear, x, weight.packed, bias, None, kernel=kernel)
    return Trial(lambda: [call()], [Expected(exact, dtype, bound)])


def joined_packed(draw, kernel):
    count, format = draw.randint(1, 3), draw.choice(FORMATS)
    m, n, k = draw.shape(draw.tile(kernel), count)
    widths = [rounded_up(draw.randint(1, n + 1), BAND_ROWS) for _ in range(count)]
    group_size, dtype = draw.choice(FORMS)
    weights = [random_weight(format, w, k, group_size, dtype, device=draw.device) for w in widths]
    x = draw.normal((m, k), dtype, draw.mostly("N+aligned"))
    bias = draw.normal((sum(widths),), dtype) if draw.chance(0.5) else None
    exact, bound = exact_and_bound(x, torch.cat([weight.matrix for weight in weights]), bias)

    def call():
        codes, scales = zip(*((w.packed.codes, w.packed.scales) for w in weights), strict=True)
        sizes = {"out_features": widths, "in_features": k, "group_size": group_size}
        options = {"format": format, "layout": LAYOUT, "kernel_name": kernel}
        return [ops._joined_packed_product(x, codes, scales, bias, **sizes, **options)]

    return Trial(call, [Expected(exact, dtype, bound)])
