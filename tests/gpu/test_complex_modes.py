"""complex64 in the split modes. The tests of the wgmma family cover its layouts and epilogues."""

import pytest
import torch

import torch_tcmm
from tests.support.paths import SPLIT_MODES
from tests.support.reference import expect_equal, expect_within, product, summation_bound
from tests.support.tensors import normal

pytestmark = pytest.mark.gpu


@pytest.fixture(params=SPLIT_MODES)
def path(request, served):
    return next(p for p in served("wgmma", (torch.complex64,)) if p.precision == request.param)


def complex_normal(*shape):
    return normal(*shape, dtype=torch.complex64)


def test_an_override_runs_it_with_less_error_than_cublas(path):
    a, b = complex_normal(2, 2048, 2048)
    theirs = a @ b.mH
    with torch_tcmm.override(precision=path.precision):
        ours = a @ b.mH
    expect_equal(ours, torch_tcmm.matmul(a, b.mH, precision=path.precision))
    exact = product(a, b.mH)
    assert (ours - exact).norm() < 0.5 * (theirs - exact).norm()


def test_gradients(path):
    a, b, bias = complex_normal(3, 150, 200), complex_normal(260, 200), complex_normal(260)
    leaves = [leaf.requires_grad_() for leaf in (a, b, bias)]
    grad = complex_normal(3, 150, 260)
    got = torch.autograd.grad(torch_tcmm.linear(*leaves, **path.options), leaves, grad)
    with torch.no_grad():
        pairs = [(grad, b.conj()), (grad.flatten(0, 1).T, a.flatten(0, 1).conj())]
        for gradient, pair in zip(got, pairs, strict=False):
            expect_within(gradient, product(*pair), summation_bound(*pair))


def test_widely_spread_moduli_are_repaired(path):
    a, b = complex_normal(2, 900, 900) * (12 * normal(2, 900, 900)).softmax(-1)
    expect_within(path.matmul(a, b), product(a, b), summation_bound(a, b))


def test_nan_reaches_only_its_row_and_column(path):
    a, b = complex_normal(2, 200, 200)
    a.real[3, 5] = b.imag[9, 11] = float("nan")
    expect_equal(path.matmul(a, b).isnan(), (a @ b).isnan())


def test_batch_invariance_is_still_refused(path):
    square = complex_normal(256, 256)
    with pytest.raises(RuntimeError, match="batch_invariant"):
        torch_tcmm.matmul(square, square, precision=path.precision, batch_invariant=True)
