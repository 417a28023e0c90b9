"""Refusals that depend on the GPU. Each names its cause, and the process carries on."""

import pytest
import torch

import torch_tcmm
from tests.support.paths import TYPICAL
from tests.support.reference import expect_equal, product
from tests.support.tensors import small_integers

pytestmark = pytest.mark.gpu


@pytest.fixture
def square():
    matrix = small_integers(32, 32, dtype=torch.float16)
    before = matrix.clone()
    yield matrix
    expect_equal(matrix, before, "the refused call changed its operand")
    expect_equal(torch_tcmm.matmul(matrix, matrix), product(matrix, matrix), "the next call")


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [
        ("wmma", torch.float32),
        ("wmma", torch.int8),
        ("wgmma", torch.float64),
        ("tiled", torch.complex64),
        ("cublas", torch.int32),
    ],
    ids=str,
)
def test_a_forced_kernel_never_falls_back(square, kernel, dtype):
    with pytest.raises(RuntimeError, match=kernel):
        torch_tcmm.matmul(square.to(dtype), square.to(dtype), kernel=kernel)


def test_mismatched_operands(square):
    for other, cause in ((square.cpu(), "cpu"), (square[:5], "5"), (square.float(), "(?i)float")):
        with pytest.raises(RuntimeError, match=cause):
            torch_tcmm.matmul(square, other)


def test_bad_epilogue_arguments(square):
    for arguments, cause in (
        ({"bias": square[0, :5]}, "bias"),
        ({"bias": square[0].cpu()}, "cpu"),
        ({"residual": square[:5]}, "residual"),
        ({"activation": "swish"}, "swish"),
    ):
        with pytest.raises(RuntimeError, match=cause):
            torch_tcmm.linear(square, square, **arguments)


def test_a_target_that_overlaps_an_operand_or_itself(square):
    other = square.clone()
    for c, a, b in (
        (square, square, other),
        (square, other, square.T),
        (square[:16], square[8:24], other),
        (square[:, :16], other[:, :16], square[:16, 8:24]),
        (square[:1].expand(32, 32), other, other),
        (square.as_strided((32, 32), (16, 1)), other, other),
    ):
        with pytest.raises(RuntimeError, match=r"overlap|memory location"):
            torch_tcmm.addmm_(c, a, b)


def test_a_size_past_the_limit_is_refused_at_once(square):
    row = square[:1, :1].expand(1, 2**31)
    with pytest.raises(RuntimeError, match=str(2**31)):
        torch_tcmm.matmul(row, row.T)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_tensors_on_a_device_that_is_not_current(family, served):
    for path in served(family, TYPICAL):
        a = small_integers(1024, 1024, dtype=path.dtype)
        for device in ("cuda:0", "cuda:1", "cuda:0"):
            got = path.matmul(a.to(device), a.to(device))
            assert (got.device, torch.cuda.current_device()) == (torch.device(device), 0)
            expect_equal(got, product(a, a), path, device)
        with pytest.raises(RuntimeError, match="cuda:1"):
            path.matmul(a, a.to("cuda:1"))
