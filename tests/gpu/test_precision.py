"""float32 on tensor cores: its accuracy beside cuBLAS's, and its special values."""

import pytest
import torch

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import SPLIT_MODES
from tests.support.reference import expect_equal, expect_within, product, summation_bound
from tests.support.tensors import normal

pytestmark = pytest.mark.gpu

INF = float("inf")
WORST_RATIO = {"bf16x6": 2, "fp16x3": 3}
DATA = {
    "normal": normal,
    "positive": lambda *shape: torch.rand(shape, device=DEVICE),
    "widely_scaled": lambda *shape: normal(*shape) * powers_of_two(shape, -30, 30),
    "very_small": lambda *shape: normal(*shape) * 2.0**-50,
}


def powers_of_two(shape, lowest, highest):
    return torch.empty(shape, device=DEVICE).random_(lowest, highest + 1).exp2_()


@pytest.fixture(params=SPLIT_MODES)
def path(request, served):
    """Each fp32 mode, forced onto the wgmma family so that it cannot fall back to ieee."""
    return next(p for p in served("wgmma", (torch.float32,)) if p.precision == request.param)


def error_meter(a, b):
    """Gives the rms of a result's error, relative to |a| @ |b|."""
    pieces = list(zip(a.split(4096, dim=1), b.split(4096), strict=True))  # To bound the memory
    exact = sum(product(x, y) for x, y in pieces)
    magnitude = sum(product(x.abs(), y.abs()) for x, y in pieces)
    return lambda result: ((result - exact) / magnitude).square().mean().sqrt().item()


def expect_float32_accuracy(path, a, b, *context):
    expect_within(path.matmul(a, b), product(a, b), summation_bound(a, b), path, *context)


@pytest.mark.parametrize("data", DATA)
def test_error_beside_cublas_float32(data, served):
    ratios, is_met = {}, True
    for k in (256, 1024, 4096, 32768, 65536):
        a, b = DATA[data](2048, k), DATA[data](k, 2048)
        error = error_meter(a, b)
        peer = error(a @ b)
        for path in (p for p in served("wgmma", (torch.float32,)) if p.precision in SPLIT_MODES):
            ratio = error(path.matmul(a, b)) / peer
            ratios[f"{path.precision}@{k}"] = round(ratio, 2)
            is_met &= ratio < 1 if k >= 4096 else ratio <= WORST_RATIO[path.precision]
    assert is_met, f"error over cuBLAS's: {ratios}"


def test_the_identity_times_integers_is_exact(path):
    integers = torch.arange(2116.0, device=DEVICE).view(46, 46)
    identity = torch.eye(46, device=DEVICE)
    expect_equal(path.matmul(identity, integers), integers, "as b")
    expect_equal(path.matmul(integers, identity), integers, "as a")


def test_the_identity_returns_every_magnitude(path):
    """bf16x6 returns each value exactly. fp16x3 must repair what its scaling would lose."""
    values = (1 + torch.rand(200, 200, device=DEVICE)) * powers_of_two((200, 200), -99, 126)
    values *= normal(200, 200).sign()
    values[0, :2] = torch.tensor([1, -1]) * torch.finfo(torch.float32).max
    identity = torch.eye(200, device=DEVICE)
    bound = 0 if path.precision == "bf16x6" else 2.0**-21 * values.double().abs()
    expect_within(path.matmul(values, identity), values.double(), bound, "as a")
    expect_within(path.matmul(identity, values), values.double(), bound, "as b")


def test_infinities_stay_infinite(path):
    infinite = torch.full((70, 70), INF, device=DEVICE)
    expect_equal(path.matmul(infinite, infinite), INF)
    expect_equal(path.matmul(infinite, torch.ones_like(infinite)), INF)


def test_a_nan_with_only_its_lowest_bit_set_stays_nan(path):
    a, b = torch.ones(2, 70, 70, device=DEVICE)
    a.view(torch.int32)[3, 5] = b.view(torch.int32)[9, 11] = 0x7F800001
    expected = torch.full_like(a, 70)
    expected[3] = expected[:, 11] = float("nan")
    expect_equal(path.matmul(a, b), expected)


@pytest.mark.parametrize("k", [100, 9000])
def test_inf_and_nan_appear_where_float32_has_them(path, k):
    a, b = normal(2, 150, k), normal(2, k, 140)
    a[0, 3, 5], a[0, 4, 6], a[0, 4, 7], a[1, 149, k - 1] = INF, INF, -INF, float("nan")
    b[0, 5, 8], b[0, 9, 20], b[1, 0, 139] = 0, -INF, INF
    got, expected = path.matmul(a, b), product(a, b)
    is_finite = expected.isfinite()
    expect_equal(got.where(~is_finite, 0), expected.where(~is_finite, 0), "special")
    bound = summation_bound(a, b).where(is_finite, 0)
    expect_within(got.where(is_finite, 0), expected.where(is_finite, 0), bound, "finite")


def test_a_sum_past_the_largest_float_is_infinite(path):
    large = torch.full((40, 40), 2.0**70, device=DEVICE)
    expect_equal(path.matmul(large, -large), -INF)


def test_large_rows_times_small_columns(path):
    for exponent in (120, -100):
        a, b = normal(70, 200) * 2.0**exponent, normal(200, 70) * 2.0 ** (-exponent * 5 // 6)
        expect_float32_accuracy(path, a, b, exponent)


def test_a_huge_entry_that_meets_only_zeros_costs_no_accuracy(path):
    a, b = normal(150, 300), normal(300, 140)
    a[7, 20], b[20] = 1e30, 0
    expect_float32_accuracy(path, a, b, "in a")
    expect_float32_accuracy(path, b.T, a.T, "in b")
    bias, residual = normal(140), normal(150, 140)
    got = torch_tcmm.linear(a, b.T, bias, residual, activation="relu", **path.options)
    expected = (product(a, b) + bias).relu() + residual
    expect_within(got, expected, summation_bound(a, b), "with an epilogue")
    got = torch_tcmm.addmm_(residual.clone(), a, b, **path.options)
    expect_within(got, product(a, b) + residual, summation_bound(a, b), "in place")


def test_backward_has_float32_accuracy(path):
    a, b, grad = normal(300, 200).requires_grad_(), normal(200, 260), normal(300, 260)
    (got,) = torch.autograd.grad(path.matmul(a, b), a, grad)
    expect_within(got, product(grad, b.T), summation_bound(grad, b.T))


def test_a_mode_runs_only_where_it_pays(path):
    def planned(size, **options):
        square = torch.empty(size, size, device=DEVICE)
        return torch_tcmm.explain(square, square, **options)

    large, small = planned(4096, precision=path.precision), planned(64, precision=path.precision)
    assert (large.kernel, large.precision) == ("wgmma", path.precision)
    assert small.precision == "ieee"
    assert small.reason
    assert (planned(4096).kernel, planned(4096).precision) == ("tiled", "ieee")


def test_the_default_follows_pytorchs_tf32_setting():
    square, flags = normal(2048, 2048), torch.backends.cuda.matmul
    before, flags.fp32_precision = flags.fp32_precision, "tf32"
    try:
        assert torch_tcmm.explain(square, square).precision == "tf32"
        for kernel in (None, "cublas"):
            got = torch_tcmm.matmul(square[:64], square, precision="ieee", kernel=kernel)
            bound = summation_bound(square[:64], square)
            expect_within(got, product(square[:64], square), bound, kernel)
    finally:
        flags.fp32_precision = before
