"""Under batch_invariant, an element's bits depend only on its row, its column and the epilogue."""

import functools

import pytest
import torch

import torch_tcmm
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
    for family in ("default", "tiled", "wmma", "wgmma", "tiny")
    for path in FAMILIES[family]
    if path.dtype in (*HALVES, torch.float32) and path.precision != "tf32"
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
    expect_within(whole, exact, summation_bound(a, b) + rounding_bound(exact, torch.float32))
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


def test_cublas_refuses_it():
    square = normal(8, 8)
    with pytest.raises(RuntimeError, match="batch_invariant"):
        Path("cublas", square.dtype).matmul(square, square, batch_invariant=True)
