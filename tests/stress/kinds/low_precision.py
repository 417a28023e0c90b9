"""Products with 8-bit operands, and with packed weights."""

import torch

import torch_tcmm
from tests.fp8 import support as fp8
from tests.quantization.products import FORMS, exact_and_bound, random_weight
from tests.quantization.support import FORMATS
from tests.stress.draw import rounded_up
from tests.stress.trial import Expected, Trial
from tests.support import paths
from tests.support.reference import ACTIVATIONS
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
    tensors = case.tensors()
    expected = Expected(fp8.reference(*tensors), case.out_dtype)
    return Trial(lambda: [torch_tcmm.scaled_mm(*tensors, **case.options)], [expected])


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
