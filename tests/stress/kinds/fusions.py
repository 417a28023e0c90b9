"""The primitives that the compile backend puts in place of several operators."""

from functools import partial

import torch
from torch.nn import functional

from tests.cross_entropy.support import IGNORED, PATHS
from tests.stress.draw import rounded_up
from tests.stress.trial import Expected, Trial
from tests.support import paths, reference
from tests.support.reference import ACTIVATIONS, with_gradients
from torch_tcmm._library import ops

DTYPES = (*paths.HALVES, torch.float32)
SLOPE_ERROR = 2.0**-18
WIDEST_EXACT_LOGIT = 200  # bfloat16 holds a sum of this many terms of up to 4


def _mostly_aligned(draw, size, multiple=8):
    return rounded_up(size, multiple) if draw.chance(0.85) else size


def slope(draw, kernel):
    m, n, k = draw.shape(draw.tile(kernel))
    n = _mostly_aligned(draw, n)
    dtype = draw.choice(paths.HALVES if kernel in paths.SLOPING else DTYPES)
    a = draw.integers((m, k), dtype, draw.mostly("N+aligned"))
    b = draw.integers((k, n), dtype, draw.mostly(draw.choice("NT") + "+aligned"), unit=1 / 16)
    saved = [draw.normal((m, n), dtype, draw.mostly("N")) for _ in range(draw.randint(1, 2))]
    activation = draw.choice(list(ACTIVATIONS))
    options = {"kernel_name": draw.clustered(kernel), "sums": True}

    def gate(z, up=1):
        return ACTIVATIONS[activation](z) * up

    wide, upstream = [t.double() for t in saved], reference.product(a, b).to(dtype)
    _, *gradients = with_gradients(gate, wide, upstream)
    slack = SLOPE_ERROR * upstream.double().abs() * (1 + sum(tensor.abs() for tensor in wide))
    expected = [Expected(g, dtype, slack + reference.rounding_bound(g, dtype)) for g in gradients]
    sum_bound = (expected[0].bound + 2.0**-18 * gradients[0].abs()).sum(0)
    expected.append(Expected(gradients[0].sum(0), torch.float32, sum_bound))

    def call():
        *of_saved, sums = ops._slope_product(a, b, *saved, activation=activation, **options)
        return [*of_saved[: len(saved)], sums]

    return Trial(call, expected)


def joined(draw, kernel):
    count, tile = draw.randint(2, 3), draw.tile(kernel)
    m, n, k = draw.shape(tile, count)
    widths = [_mostly_aligned(draw, draw.randint(1, n + 1), max(32, tile[1])) for _ in range(count)]
    dtype = draw.choice(paths.HALVES if kernel else DTYPES)
    a = draw.integers((m, k), dtype, draw.mostly("N+aligned"))
    weights = [draw.integers((k, width), dtype, draw.mostly("T+aligned")) for width in widths]
    bias = draw.integers((sum(widths),), dtype) if draw.chance(0.5) else None
    exact = reference.product(a, torch.cat(weights, 1)) + (0 if bias is None else bias)
    call = partial(ops._joined_product, a, weights, bias, kernel_name=draw.clustered(kernel))
    return Trial(lambda: [call()], [Expected(exact, dtype)])


def loss(draw, kernel):
    m, n, k = (max(1, side) for side in draw.shape(draw.tile(kernel)))
    k = _mostly_aligned(draw, min(k, WIDEST_EXACT_LOGIT))
    dtype = torch.bfloat16 if kernel else draw.choice(DTYPES)
    unit = draw.choice((1 / 32, 1 / 8, 2))
    tensors = [
        draw.integers((m, k), dtype, draw.mostly("N"), limit=2),
        draw.integers((n, k), dtype, draw.mostly("N"), limit=2, unit=unit),
        *[draw.integers((n,), dtype, limit=2, unit=unit)] * draw.chance(0.5),
    ]
    target = torch.randint(n, (m,), device=draw.device)
    target[draw.randrange(5) :: 5] = IGNORED
    reduction, path = draw.choice(("sum", "none")), draw.choice(list(PATHS.values()))
    options = {"kernel_name": draw.clustered(kernel)}
    upstream = torch.ones((m,) if reduction == "none" else (), device=draw.device)

    def ours(x, weight, bias=None):
        return path(x, weight, target, bias, reduction=reduction, **options)

    wide = [tensor.double() for tensor in tensors]
    of_logits = partial(functional.cross_entropy, target=target, reduction=reduction)
    value, slopes = with_gradients(of_logits, [functional.linear(*wide)], upstream)
    # The gradients are linear in the slopes, so the same sums bound their errors.
    slack = max(4 * torch.finfo(dtype).eps, 1e-4) * slopes.abs() + 2.0**-20
    _, *gradients = with_gradients(functional.linear, wide, slopes)
    _, *bounds = with_gradients(functional.linear, [tensor.abs() for tensor in wide], slack)
    expected = [Expected(value, torch.float32, 2e-5 * (value + m / value.numel()))]
    for gradient, bound in zip(gradients, bounds, strict=True):
        expected.append(
            Expected(gradient, dtype, bound + reference.rounding_bound(gradient, dtype))
        )
    return Trial(lambda: with_gradients(ours, tensors, upstream), expected)
