"""PyTorch's own operators under an override."""

from functools import partial

import torch
from torch.nn import functional

import torch_tcmm
from tests.experts.support import grouped_reference, offsets
from tests.fp8 import support as fp8
from tests.stress.draw import rounded_up
from tests.stress.trial import Expected, Trial
from tests.support import paths, reference
from tests.support.reference import with_gradients


def _add_in_place(c, a, b):
    # A plain clone may give one row the strides (1, 1), which PyTorch 2.11 fails on by itself.
    return c.clone(memory_format=torch.contiguous_format).addmm_(a, b)


# Each call, and its operands' dimensions
CALLS = [
    (torch.mm, "mk kn"),
    (torch.bmm, "bmk bkn"),
    (torch.matmul, "bmk kn"),
    (torch.matmul, "k bkn"),
    (torch.mv, "mk k"),
    (torch.dot, "k k"),
    (functional.linear, "mk nk"),
    (functional.linear, "bmk nk n"),
    (torch.addmm, "n mk kn"),
    (partial(torch.addmm, alpha=-1, beta=2), "mn mk kn"),
    (_add_in_place, "mn mk kn"),
    (partial(torch.baddbmm, beta=0), "bmn bmk bkn"),
    (torch.addbmm, "mn bmk bkn"),
    (torch.addmv, "m mk k"),
    (partial(torch.einsum, "mbk,nk->bnm"), "mbk nk"),
]
# With terms of -1 to 1, every partial sum is then exact even in bfloat16, to which PyTorch may
# round the parts of a product that is left to it.
LONGEST_SUM = 1000


def _overriding(call, **options):
    def overridden():
        with torch_tcmm.override(**options):
            return call()

    return overridden


def plain(draw, _kernel):
    (function, dimensions), batch = draw.choice(CALLS), draw.randint(1, 3)
    sides = (min(side, LONGEST_SUM // batch) for side in draw.shape(draw.tile(None)))
    size = dict(zip("bmnk", (batch, *sides), strict=True))
    dtype = draw.choice(paths.FLOATS)
    tensors = [
        draw.integers([size[name] for name in names], dtype, draw.layout(), limit=1)
        for names in dimensions.split()
    ]
    wide = [tensor.double() for tensor in tensors]
    upstream = draw.integers(function(*wide).shape, dtype, limit=1)
    options = {
        "precision": draw.choice((None, None, "fp8", *paths.MODES)),
        "batch_invariant": draw.chance(0.2) or None,
    }
    return Trial(
        _overriding(lambda: with_gradients(function, tensors, upstream), **options),
        [Expected(value, dtype) for value in with_gradients(function, wide, upstream)],
    )


def private(draw, _kernel):
    """The 8-bit and grouped operators, on sizes that PyTorch takes."""
    m, n, k = (rounded_up(side + 17, 16) for side in draw.shape(draw.tile(None), matrices=4))
    call, expected = draw.choice((_int_mm, _scaled_mm, _grouped_mm))(draw, m, n, k)
    return Trial(_overriding(lambda: [call()]), [expected])


def _int_mm(draw, m, n, k):
    a, b = (draw.integers((rows, k), torch.int8, limit=127) for rows in (m, n))
    return partial(torch._int_mm, a, b.T), Expected(reference.product(a, b.T), torch.int32)


def _scaled_mm(draw, m, n, k):
    recipe = ("tensor", "tensor")  # The only one that PyTorch's CPU form takes
    tensors = fp8.Scaled(m, n, k, draw.device, recipe=recipe, a="N", b="T", bias=(n,)).tensors()
    tensors = [tensor.clone() for tensor in tensors]  # Aligned
    call = partial(torch._scaled_mm, *tensors, out_dtype=torch.bfloat16)
    return call, Expected(fp8.reference(*tensors), torch.bfloat16)


def _grouped_mm(draw, m, n, k):
    offs = offsets([draw.randint(1, m) for _ in range(draw.randint(1, 4))])
    a = draw.integers((int(offs[-1]), k), torch.bfloat16)
    b = draw.integers((len(offs), k, n), torch.bfloat16, draw.choice("NT"))
    call = partial(torch._grouped_mm, a, b, offs.to(draw.device, non_blocking=True))
    return call, Expected(grouped_reference(a.double(), b.double(), offs), torch.bfloat16)
