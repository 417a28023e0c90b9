"""The error of `precision="fp8"`, its gradients, and lines that are out of the ordinary."""

from functools import partial

import pytest
import torch
from torch.nn import functional as F

import torch_tcmm as tcmm
from tests.fp8.support import CASTING, Target, relative_error
from tests.support.graphs import captured
from tests.support.paths import HALVES
from tests.support.reference import expect_equal, with_gradients
from tests.support.tensors import copy_as

M, N, K = 136, 200, 1160

each_dtype = pytest.mark.parametrize("dtype", HALVES, ids=str)
each_layout = pytest.mark.parametrize("layout", ["N", "T"])


def normal(target, *shape, dtype=torch.bfloat16, layout="N"):
    return copy_as(torch.randn(shape).to(dtype), layout, target.device)


def integers(target, *shape):
    return torch.randint(-3, 4, shape, device=target.device).double()


def multiply(target, a, b):
    return tcmm.matmul(a, b, out_dtype=torch.float32, precision="fp8", kernel=target.kernel)


def assert_has_its_error(target, got, expected, most=0.045):
    """Too small an error shows that fp8 did not run. The CPU ignores the option."""
    least, most = (0.025, most) if target.device == "cuda" else (0, 0.01)
    assert least <= relative_error(got, expected) < most


@each_dtype
@each_layout
def test_the_error_on_normal_data(forced, dtype, layout):
    a, b = (normal(forced, *shape, dtype=dtype, layout=layout) for shape in ((M, K), (K, N)))
    assert_has_its_error(forced, multiply(forced, a, b), a.double() @ b.double())


@each_layout
def test_each_line_and_span_has_a_scale_of_its_own(forced, layout):
    """The two factors of each term cancel, and under a shared scale the small one would be lost."""
    a, b = integers(forced, M, 2048), integers(forced, 2048, N)
    powers = torch.tensor([2.0**e for e in (-30, 0, 30, 7)], device=forced.device).double()
    rows, columns = powers.repeat(M // 4)[:, None], powers.repeat(N // 4)
    spans = powers.repeat_interleave(512)
    operands = a * rows * spans, b * columns / spans[:, None]
    got = multiply(forced, *(copy_as(x.bfloat16(), layout, forced.device) for x in operands))
    expect_equal(got, (a @ b) * rows * columns)


@each_dtype
@each_layout
@pytest.mark.parametrize("value", [0, 6e4, torch.inf, -torch.inf, torch.nan])
def test_a_line_never_affects_another(forced, dtype, layout, value):
    a, b = (normal(forced, *shape, dtype=dtype, layout=layout) for shape in ((M, K), (K, N)))
    expected = multiply(forced, a, b)
    where = slice(None) if value == 0 else K - 1
    a[5, where] = b[where, 130] = value
    got = multiply(forced, a, b)
    lines = torch.cat([got[5], got[:, 130]])
    if value == 0:
        expect_equal(lines, 0)
    else:
        expect_equal(lines.isfinite().int(), int(value == 6e4))
    expected[5], expected[:, 130] = got[5], got[:, 130]
    expect_equal(got, expected)


@pytest.mark.parametrize(
    ("dtype", "exponents"),
    [
        *((torch.float16, pair) for pair in ((14, 14), (-24, -24), (14, -24))),
        *((torch.bfloat16, pair) for pair in ((126, -126), (-126, 126), (55, 55), (-55, -55))),
    ],
    ids=str,
)
def test_the_ends_of_the_range(forced, dtype, exponents):
    a, b = (
        integers(forced, M, K) * 2.0 ** exponents[0],
        integers(forced, K, N) * 2.0 ** exponents[1],
    )
    expect_equal(multiply(forced, a.to(dtype), b.to(dtype)), a @ b)


@each_dtype
def test_the_largest_value_stays_finite(forced, dtype):
    a = torch.full((M, 16), torch.finfo(dtype).max, dtype=dtype, device=forced.device)
    b = torch.full((16, N), 2.0**-10, dtype=dtype, device=forced.device)
    assert relative_error(multiply(forced, a, b), a.double() @ b.double()) < 0.07


@each_dtype
def test_gradients_of_exact_data(forced, dtype):
    exact = [
        integers(forced, *shape) for shape in ((3, 183, 264), (520, 264), (520,), (3, 183, 520))
    ]
    upstream = integers(forced, 3, 183, 520)
    ours = partial(tcmm.linear, activation="relu", precision="fp8", kernel=forced.kernel)
    results = with_gradients(ours, [tensor.to(dtype) for tensor in exact], upstream)
    expected = with_gradients(lambda *t: F.linear(*t[:3]).relu() + t[3], exact, upstream)
    for place, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        expect_equal(got.detach(), wanted.detach(), place)


@pytest.mark.parametrize(
    ("ours", "stock", "weights", "most"),
    [
        (tcmm.linear, F.linear, 1, 0.045),
        (partial(tcmm.linear, activation="gelu"), lambda x, w: F.gelu(F.linear(x, w)), 1, 0.07),
        (tcmm.gated_linear, lambda x, gate, up: F.silu(x @ gate.T) * (x @ up.T), 2, 0.08),
    ],
    ids=["plain", "gelu", "gated"],
)
def test_both_gradients_run_in_fp8(forced, ours, stock, weights, most):
    tensors = [normal(forced, M, 256), *(normal(forced, N, 256) / 16 for _ in range(weights))]
    upstream = normal(forced, M, N)
    results = with_gradients(
        partial(ours, precision="fp8", kernel=forced.kernel), tensors, upstream
    )
    expected = with_gradients(stock, [tensor.double() for tensor in tensors], upstream)
    for got, wanted in zip(results, expected, strict=True):
        assert_has_its_error(forced, got, wanted.detach(), most)


@pytest.mark.gpu
def test_an_override_and_autocast_reach_a_stock_layer_and_its_gradients(hopper):
    x, weight, upstream = torch.randn(3, 8192, 8192, device="cuda")
    layer = torch.autocast("cuda", torch.bfloat16)(lambda x, weight: F.linear(x, weight))
    with tcmm.record() as products, tcmm.override(precision="fp8"):
        results = with_gradients(layer, (x, weight), upstream)
    assert sum(p.count for p in products if p.plan and p.plan.precision == "fp8") == 3
    for got, wanted in zip(results, with_gradients(layer, (x, weight), upstream), strict=True):
        assert 0.025 < relative_error(got[::64], wanted.detach()[::64].double()) < 0.045


@pytest.mark.gpu
def test_a_cuda_graph_finds_new_scales(hopper):
    forced = Target("cuda", CASTING[0])
    a, b = normal(forced, M, K), normal(forced, K, N)
    multiply(forced, a, b)
    graph, got = captured(lambda: multiply(forced, a, b))
    for factor in (2.0**20, 2.0**-20):
        a.copy_(integers(forced, M, K) * factor)
        b.copy_(integers(forced, K, N))
        graph.replay()
        expect_equal(got, a.double() @ b.double())


@pytest.mark.gpu
def test_it_is_recorded_and_timed(hopper):
    a = torch.randn(4096, 4096, device="cuda").bfloat16()
    with tcmm.record() as products:
        tcmm.matmul(a, a.T, precision="fp8", kernel=CASTING[0])
    assert [product.plan.precision for product in products] == ["fp8"]
    assert products.compare(progress=False).gain is not None


def test_the_loss_never_runs_in_fp8(device):
    size = 4096 if device == "cuda" else 32
    x, weight = (torch.randn(2 * size, size, device=device).bfloat16() / 8 for _ in range(2))
    target, upstream = torch.arange(len(x), device=device), torch.ones((), device=device)
    permitted, ordinary = (
        with_gradients(
            partial(tcmm.linear_cross_entropy, target=target, precision=precision),
            (x, weight),
            upstream,
        )
        for precision in ("fp8", None)
    )
    assert all(map(torch.equal, permitted, ordinary))
