"""Random packed weights on any device, and checked products with them."""

from itertools import product
from typing import NamedTuple

import torch

import torch_tcmm as tcmm
from tests.quantization.support import HALVES
from tests.support import reference
from tests.support.tensors import POISON, fenced_allocations
from torch_tcmm.quantization.packing import Packed, pack, packed_linear
from torch_tcmm.quantization.plain import BITS, Plain, dequantize, group_count, to_bytes

FORMS = list(product((32, 64, 128, None), HALVES))  # Group sizes and dtypes
FP8_NAN = 0x7F
STEEPEST_SLOPE = 1.13  # Of any activation


class Weight(NamedTuple):
    packed: Packed
    matrix: torch.Tensor

    @classmethod
    def of(cls, plain):
        return cls(pack(plain), dequantize(plain))

    def normal(self, *shape):
        return self.matrix.new_empty(shape).normal_()

    def rows(self, *shape):
        return self.normal(*shape, self.matrix.shape[1])

    def bias(self):
        return self.normal(len(self.matrix))


def random_plain(format, n, k, group_size=128, dtype=torch.bfloat16, *, device, codes=None):
    """Weights of about 1 at most. Half of the zeros are the least or the greatest code."""
    top, groups = 2 ** BITS[format], (n, group_count(k, group_size))
    if codes is None:
        codes = torch.randint(top, (n, k), dtype=torch.uint8, device=device)
    scales = ((torch.rand(groups, device=device) + 0.5) / top).to(dtype)
    if format == "fp8":
        finite = torch.where(codes & FP8_NAN == FP8_NAN, codes - 1, codes)
        return Plain(format, k, group_size, finite.view(torch.float8_e4m3fn), scales, None)
    zeros = torch.randint(-top // 2, top + top // 2, groups, device=device).clamp(0, top - 1)
    return Plain(format, k, group_size, to_bytes(codes, BITS[format]), scales, zeros.byte())


def random_weight(*description, device):
    return Weight.of(random_plain(*description, device=device))


def with_every_code(format, n, k, group_size, dtype, *, device):
    """Each column has every code. The scales have both signs, and reach float16's subnormals."""
    top = 2 ** BITS[format]
    assert n >= top
    codes = (
        torch.arange(n, device=device)[:, None] + torch.randint(top, (k,), device=device)
    ) % top
    plain = random_plain(format, n, k, group_size, dtype, device=device, codes=codes.byte())
    powers = 2.0 ** torch.randint_like(plain.scales, -12, 8)
    signs = 2 * torch.randint_like(plain.scales, 2) - 1
    return Weight.of(plain._replace(scales=plain.scales * powers * signs))


def multiply(x, weight, bias=None, activation=None, **options):
    """On a GPU, the output starts as NaN, and lies between guard bands."""
    if not x.is_cuda:
        return packed_linear(x, weight.packed, bias, activation, **options)
    with fenced_allocations(x.shape[:-1].numel() * len(weight.matrix) * x.itemsize) as guards:
        got = packed_linear(x, weight.packed, bias, activation, **options)
    assert all((guard == POISON).all() for guard in guards), "it wrote outside its output"
    return got


def exact_and_bound(x, matrix, bias=None, activation=None):
    exact = reference.product(x, matrix.T) + (0 if bias is None else bias.double())
    bound = reference.summation_bound(x, matrix.T) + 2**-23 * exact.abs()
    if activation:
        bound = STEEPEST_SLOPE * bound + reference.activation_bound(exact, x.dtype)
        exact = reference.ACTIVATIONS[activation](exact)
    return exact, bound + reference.rounding_bound(exact.abs() + bound, x.dtype)


def expect_product(got, x, weight, bias=None, activation=None, context=()):
    __tracebackhide__ = True
    assert got.dtype == x.dtype
    exact, bound = exact_and_bound(x, weight.matrix, bias, activation)
    form = *weight.packed[:4], x.dtype, x.shape, x.stride(), bias is not None, activation
    reference.expect_within(got, exact, bound, *form, *context)


def check(x, weight, bias=None, activation=None, **options):
    """Compares one product with float64's, and returns its plans: none on the CPU."""
    with tcmm.record() as products:
        got = multiply(x, weight, bias, activation, **options)
    plans = [recorded.plan for recorded in products]
    expect_product(got, x, weight, bias, activation, [(p.config, p.reason) for p in plans])
    return plans
