"""Under batch_invariant, an element's bits depend only on its row, its column and the epilogue."""

import functools
import math

import pytest
import torch
from torch.nn import functional

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import FAMILIES, HALVES, Path, refusal
from tests.support.reference import (
    expect_equal,
    expect_within,
    product,
    rounding_bound,
    summation_bound,
)
from tests.support.tensors import copy_as, normal

pytestmark = pytest.mark.gpu

PATHS = [
    path
    for family in ("default", "tiled", "wmma", "wgmma", "tiny", "stream")
    for path in FAMILIES[family]
    if path.dtype in (*HALVES, torch.float32)
]
ALL = slice(None)
WINDOWS = [
    *((slice(5, 5 + rows), ALL) for rows in (1, 2, 16, 17, 64, 129, 512)),
    *((ALL, slice(8, 8 + columns)) for columns in (1, 8, 33, 200)),
    (slice(1299, None), slice(1543, None)),
    (slice(130, 134), slice(257, 261)),
    (slice(1, None, 7), slice(3, None, 5)),
]


@pytest.fixture(params=PATHS, ids=repr)
def path(request):
    if reason := refusal(request.param, batch_invariant=True):
        pytest.skip(reason)
    return request.param


def options_of(path):
    # A float32 output shows differences that rounding to half precision would mostly hide.
    return {**path.options, "batch_invariant": True, "out_dtype": torch.float32}


@pytest.mark.parametrize("k", [7, 200, 4104])
def test_size_position_batch_layout_and_alignment(path, k):
    matmul = functools.partial(torch_tcmm.matmul, **options_of(path))
    a, b = normal(1300, k, dtype=path.dtype), normal(k, 1544, dtype=path.dtype)
    if path.precision:  # What one row needs, in scaling or repair, must not reach the others
        a[6, 0], b[0], a[700] = 1e30, 0, a[700] * 1e-20
    whole, exact = matmul(a, b), product(a, b)
    bound = summation_bound(a, b, path.precision) + rounding_bound(exact, torch.float32)
    expect_within(whole, exact, bound)
    for rows, columns in WINDOWS:
        expect_equal(matmul(a[rows], b[:, columns]), whole[rows, columns], rows, columns)
    expect_equal(matmul(a[9], b), whole[9], "vector times matrix")
    expect_equal(matmul(a, b[:, 9]), whole[:, 9], "matrix times vector")
    expect_equal(matmul(a[9], b[:, 9]), whole[9, 9], "dot")

    a, b, whole = a[:96], b[:, :96], whole[:96, :96]
    for layouts in (("N", "T"), ("T", "N"), ("T", "T"), ("N+odd", "N+offset"), ("T+odd", "N+step")):
        expect_equal(matmul(*map(copy_as, (a, b), layouts)), whole, layouts)
    for side in (4, 48):
        row_blocks = a.reshape(-1, 1, side, k)
        column_blocks = b.reshape(k, -1, side).transpose(0, 1)
        blocks = matmul(row_blocks, column_blocks)
        expect_equal(blocks.transpose(1, 2).reshape(96, 96), whole, "blocks of", side)


def test_operator(path):
    options = options_of(path)
    a, b = normal(70, 2056, dtype=path.dtype), normal(2056, 136, dtype=path.dtype)
    bias = normal(136, dtype=path.dtype)
    plain, biased = torch_tcmm.matmul(a, b, **options), torch_tcmm.addmm(bias, a, b, **options)
    expect_equal(torch_tcmm.linear(a, b.T, **options), plain, "linear")
    expect_equal(torch_tcmm.addmm(bias, a, b, beta=0, **options), plain, "addmm")
    expect_equal(torch_tcmm.linear(a, b.T, bias, **options), biased, "linear with a bias")
    del options["out_dtype"]
    expect_equal(torch_tcmm.matmul(a, b, **options, out=torch.empty_like(plain)), plain, "out")
    buffer = bias.float().repeat(70, 1)
    expect_equal(torch_tcmm.addmm_(buffer, a, b, **options), biased, "addmm_")


@pytest.mark.parametrize("out_dtype", [None, torch.float32], ids=["same", "float32"])
def test_fused_layers_across_rows_and_grad_modes(path, out_dtype):
    options = {**options_of(path), "out_dtype": out_dtype}
    x = normal(600, 1032, dtype=path.dtype) / 32
    gate, up = normal(2, 264, 1032, dtype=path.dtype)
    bias, residual = normal(264, dtype=path.dtype), normal(600, 264, dtype=path.dtype)
    layers = {
        "linear": lambda x, rows, columns: torch_tcmm.linear(
            x, gate[columns], bias[columns], residual[rows, columns], activation="gelu", **options
        ),
        "gated": lambda x, _, columns: torch_tcmm.gated_linear(
            x, gate[columns], up[columns], **options
        ),
    }
    for name, layer in layers.items():
        whole = layer(x, ALL, ALL)
        for rows, columns in ((ALL, ALL), (slice(3, 4), ALL), (slice(9, 50), slice(1, 100))):
            for needs_grad in (False, True):
                got = layer(x[rows].detach().requires_grad_(needs_grad), rows, columns)
                expect_equal(got.detach(), whole[rows, columns], name, rows, columns, needs_grad)


def test_backward_inherits_it(path):
    a, b = normal(600, 136, dtype=path.dtype), normal(136, 4104, dtype=path.dtype)
    grad = normal(600, 4104, dtype=path.dtype)

    def gradient(rows):
        leaf = a[:rows].requires_grad_()
        return torch.autograd.grad(path.matmul(leaf, b, batch_invariant=True), leaf, grad[:rows])[0]

    expect_equal(gradient(8), gradient(600)[:8])


def test_a_gradient_does_not_depend_on_the_layout(path):
    x, weight = normal(64, 256, dtype=path.dtype), normal(256, 512, dtype=path.dtype)
    grad = normal(64, 512, dtype=path.dtype)

    def gradients(layout, multiply):
        leaves = [copy_as(tensor, layout).requires_grad_() for tensor in (x, weight)]
        with torch_tcmm.override(**path.options, batch_invariant=True):
            return torch.autograd.grad(multiply(*leaves), leaves, grad)

    expected = gradients("N", torch_tcmm.matmul)
    for multiply in (torch_tcmm.matmul, torch.mm):
        for got, wanted in zip(gradients("T", multiply), expected, strict=True):
            expect_equal(got, wanted, multiply)


def test_the_operands_may_change_places(path):
    a, b = normal(200, 1032, dtype=path.dtype), normal(1032, 136, dtype=path.dtype)
    options = options_of(path)
    expect_equal(torch_tcmm.matmul(b.T, a.T, **options).T, torch_tcmm.matmul(a, b, **options))


@pytest.mark.parametrize("bias_shape", [(512,), (1,), ()], ids=str)
def test_pytorchs_linear_rounds_once_for_any_input(bias_shape):
    x, weight = normal(1024, 64, dtype=torch.bfloat16), normal(512, 1024, dtype=torch.bfloat16)
    bias = normal(512, dtype=torch.bfloat16)[: math.prod(bias_shape)].reshape(bias_shape)
    with torch_tcmm.override(batch_invariant=True):
        whole = functional.linear(x.T, weight, bias)
        expect_equal(functional.linear(x[:, 0], weight, bias), whole[0], "a strided vector")
        blocks = x.T.reshape(8, 8, 1024).transpose(0, 1)
        expected = whole.view(8, 8, 512).transpose(0, 1)
        expect_equal(functional.linear(blocks, weight, bias), expected, "a strided batch")


def test_vdot_has_the_bits_of_any_other_product():
    a, b = normal(2, 40, 5000)
    with torch_tcmm.override(batch_invariant=True):
        whole = a @ b.T
        expect_equal(torch.vdot(a[3], b[5]), whole[3, 5], "vdot")
        expect_equal(torch.linalg.vecdot(a[3], b[5]), whole[3, 5], "vecdot")


def test_a_product_that_is_not_covered_warns():
    ones = torch.ones(32, 32, device=DEVICE)
    with torch_tcmm.override(batch_invariant=True), pytest.warns(match="pack_mm runs on PyTorch"):
        expect_equal(torch._weight_int8pack_mm(ones, ones.to(torch.int8), ones[0]), 32)


def test_cublas_refuses_it():
    square = normal(8, 8)
    with pytest.raises(RuntimeError, match="batch_invariant"):
        Path("cublas", square.dtype).matmul(square, square, batch_invariant=True)
