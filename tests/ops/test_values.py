"""Shape rules, dtypes and rounding, on the CPU and on meta tensors."""

import pytest
import torch
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.ops import reference
from tests.ops.reference import ACTIVATIONS, EMPTY_SHAPES, SHAPES, whole

every_shape = pytest.mark.parametrize(("a_shape", "b_shape"), SHAPES + EMPTY_SHAPES, ids=str)


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


@every_shape
def test_matmul_follows_torch(a_shape, b_shape):
    a, b = whole(*a_shape), whole(*b_shape)
    result = tcmm.matmul(a, b)
    assert_same(result, a @ b)
    assert result.is_contiguous()
    on_meta = tcmm.matmul(a.to("meta"), b.to("meta"))
    assert (on_meta.shape, on_meta.stride()) == (result.shape, result.stride())


@every_shape
def test_addend_may_have_any_suffix_of_the_shape(a_shape, b_shape):
    a, b = whole(*a_shape), whole(*b_shape)
    product = a @ b
    for start in range(product.dim() + 1):
        c = whole(*product.shape[start:])
        assert_same(tcmm.addmm(c, a, b, beta=2, alpha=-0.5), 2 * c - 0.5 * product)


@every_shape
def test_writing_in_place(a_shape, b_shape):
    a, b = whole(*a_shape), whole(*b_shape)
    out = torch.empty(0)
    assert tcmm.matmul(a, b, out=out) is out
    assert_same(out, a @ b)
    assert tcmm.addmm_(out, a, b, beta=2, alpha=3) is out
    assert_same(out, 5 * (a @ b))


def test_many_batch_dimensions_that_cannot_merge():
    a, b = whole(2, 1, 3, 1, 4, 2, 3), whole(3, 1, 2, 1, 3, 2)
    c = whole(2, 3, 1, 2, 4, 1, 2)
    assert_same(tcmm.addmm(c, a, b), c + a @ b)


def test_views_give_the_values_of_their_copies():
    a = whole(9, 12)[1::2, 2::3]
    for b in (whole(6, 4).T, whole(1, 6).expand(4, 6), whole(1, 1).expand(4, 6)):
        assert_same(tcmm.matmul(a, b), a.contiguous() @ b.contiguous())


def test_lazy_conjugates_and_negatives():
    a, b, c = (torch.complex(whole(3, 3), whole(3, 3)) for _ in range(3))
    assert_same(tcmm.matmul(a.conj(), b.mH), a.conj() @ b.mH)
    assert_same(tcmm.matmul(a.conj().imag, b.real), -a.imag @ b.real)
    expected = 1j * c.conj() + a.conj() @ b
    assert_same(tcmm.addmm_(c.conj(), a.conj(), b, beta=1j), expected)


def test_updating_one_block_of_a_matrix_from_two_others():
    matrix = whole(7, 7)
    expected = matrix.clone()
    expected[3:, 3:] -= matrix[3:, :3] @ matrix[:3, 3:]
    tcmm.addmm_(matrix[3:, 3:], matrix[3:, :3], matrix[:3, 3:], alpha=-1)
    assert_same(matrix, expected)


def test_beta_zero_never_reads_the_addend():
    a, b, c = whole(2, 3), whole(3, 2), torch.full((2, 2), torch.nan)
    assert_same(tcmm.addmm(c, a, b, beta=0), a @ b)
    assert_same(tcmm.addmm_(c, a, b, beta=0), a @ b)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_rounds_once(dtype):
    x, weight, bias = (9 * whole(*shape, dtype=dtype) for shape in [(8, 64), (16, 64), (16,)])
    exact = x.float() @ weight.float().T + bias.float()
    assert_same(tcmm.linear(x, weight, bias), exact.to(dtype))
    assert_same(tcmm.linear(x, weight, bias, out_dtype=torch.float32), exact)
    assert_same(tcmm.addmm_(bias.float().repeat(8, 1), x, weight.T), exact)


def test_a_float32_residual_makes_the_default_output_float32():
    x, weight, residual = whole(2, 3).half(), whole(4, 3).half(), torch.randn(2, 4)
    expected = x.float() @ weight.float().T + residual
    assert_close(tcmm.linear(x, weight, None, residual), expected)
    assert_close(tcmm.linear(x, weight, None, residual, out_dtype=torch.half), expected.half())


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64])
def test_integers_wrap_around(dtype):
    limits = torch.iinfo(dtype)
    a, b, c = (torch.randint(limits.min, limits.max, (5, 5), dtype=dtype) for _ in range(3))
    expected = -300 * c.long() + 1000 * (a.long() @ b.long())
    assert_same(tcmm.addmm(c, a, b, beta=-300, alpha=1000), expected.to(dtype))
    if dtype.itemsize == 1:
        assert_same(tcmm.matmul(a, b, out_dtype=torch.int32), a.int() @ b.int())


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("batch", [(), (5,), (2, 5), (0,)], ids=str)
def test_fused_layers(activation, batch):
    x, residual = torch.randn(*batch, 3), torch.randn(*batch, 4)
    weight, up, bias = torch.randn(4, 3), torch.randn(4, 3), torch.randn(4)
    assert_close(
        tcmm.linear(x, weight, bias, residual, activation=activation),
        reference.linear(x, weight, bias, residual, activation),
    )
    assert_close(
        tcmm.gated_linear(x, weight, up, activation=activation),
        reference.gated_linear(x, weight, up, activation),
    )


def test_valid_options_change_nothing_on_the_cpu():
    a, b = torch.randn(4, 5), torch.randn(5, 3)
    options = {"precision": "fp16x3", "kernel": "wgmma", "batch_invariant": True}
    assert_same(tcmm.matmul(a, b, **options), tcmm.matmul(a, b))


def test_autocast_lowers_operands_but_no_residual_or_destination():
    x, weight, bias, residual = whole(2, 3), whole(3, 3), whole(3), torch.randn(2, 3)
    with torch.autocast("cpu", torch.bfloat16):
        assert tcmm.matmul(x, weight).dtype == torch.bfloat16
        assert tcmm.addmm(bias, x.bfloat16(), weight).dtype == torch.bfloat16
        assert tcmm.gated_linear(x, weight, weight).dtype == torch.bfloat16
        assert tcmm.matmul(x.double(), weight.double()).dtype == torch.float64
        streamed = tcmm.linear(x, weight, bias, residual)
        written = tcmm.matmul(residual, weight, out=torch.empty(2, 3))
        updated = tcmm.addmm_(torch.zeros(2, 3), residual, weight)
    assert_close(streamed, reference.linear(x, weight, bias, residual))
    assert_close(written, residual @ weight)
    assert_close(updated, residual @ weight)
