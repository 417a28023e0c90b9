"""The split modes on data that their pieces cannot hold, in each way that they repair it."""

import pytest
import torch

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import SPLIT_MODES
from tests.support.reference import expect_equal, expect_within, product, summation_bound
from tests.support.tensors import copy_as, normal

pytestmark = pytest.mark.gpu


def softmax(spread):
    return lambda *shape: (spread * normal(*shape)).softmax(-1)


def gaussian_kernel(dimensions, width, scale=1.0):
    def make(*shape):
        generator = torch.Generator(DEVICE).manual_seed(0)
        points = torch.randn(4096, dimensions, device=DEVICE, generator=generator)
        distances = torch.cdist(points[: shape[-2]], points[: shape[-1]])
        return (scale * (distances.square() / (-2 * width**2)).exp()).expand(shape).contiguous()

    return make


DATA = {
    "few_doubts": softmax(5),
    "some_doubts": softmax(7),
    "mostly_doubts": softmax(14),
    "outliers": gaussian_kernel(3, 0.5),
    "underflowing": gaussian_kernel(2, 0.1),
    "nearly_diagonal": gaussian_kernel(64, 1),
    "beyond_bf16x6": gaussian_kernel(3, 0.15, 2.0**50),
}

# As batch, M, N and K. The first two are too small for fp16x3's retry. The last has more doubtful
# tiles than an H100 repairs at once.
SHAPES = [(1, 333, 517, 1001), (5, 150, 260, 200), (1, 1501, 1403, 1276), (3, 1300, 1290, 512)]


@pytest.fixture(params=SPLIT_MODES)
def path(request, served):
    return next(p for p in served("wgmma", (torch.float32,)) if p.precision == request.param)


def bound_of(a, b):
    """Each term of a float32 sum may also underflow."""
    return summation_bound(a, b) + a.shape[-1] * 2.0**-149


@pytest.mark.parametrize("data", DATA)
def test_every_element_has_float32_accuracy(path, data):
    for batch, m, n, k in SHAPES:
        a, b = DATA[data](batch, m, k), DATA[data](batch, k, n)
        expected, bound = product(a, b), bound_of(a, b)
        for layouts in (("N", "N"), ("T", "T"), ("N+odd+offset", "T+step")):
            got = path.matmul(*map(copy_as, (a, b), layouts))
            expect_within(got, expected, bound, (m, n, k), layouts)


@pytest.mark.parametrize("data", ["few_doubts", "mostly_doubts", "beyond_bf16x6"])
def test_the_epilogue_is_applied_once(path, data):
    for _, m, n, k in SHAPES:
        a, b = DATA[data](m, k), DATA[data](k, n)
        exact, bound = product(a, b), 4 * bound_of(a, b)
        got = torch_tcmm.addmm_(exact.float(), a, b, alpha=2, **path.options)
        expect_within(got, 3 * exact, bound, (m, n, k), "in place")
        got = torch_tcmm.linear(a, b.T, None, exact.float(), activation="relu", **path.options)
        expect_within(got, 2 * exact, bound, (m, n, k), "with a residual")


@pytest.mark.parametrize("data", DATA)
def test_an_invariant_element_keeps_its_bits_however_it_is_repaired(path, data):
    a, b = DATA[data](2200, 1000), DATA[data](1000, 2000)
    whole = path.matmul(a, b, batch_invariant=True)
    for rows, columns in ((1, 1), (3, 5), (37, 200), (2200, 1), (300, 300)):
        got = path.matmul(a[-rows:], b[:, :columns], batch_invariant=True)
        expect_equal(got, whole[-rows:, :columns], rows, columns)
    expect_equal(path.matmul(b.T, a.T, batch_invariant=True).T, whole, "transposed")


def test_a_graph_decides_anew_on_each_replay(path):
    a, b = normal(2, 1408, 1408)
    path.matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = path.matmul(a, b)
    for make in (DATA["mostly_doubts"], normal, DATA["few_doubts"], DATA["beyond_bf16x6"], normal):
        a.copy_(make(*a.shape))
        b.copy_(make(*b.shape))
        graph.replay()
        expect_within(got, product(a, b), bound_of(a, b))
        expect_equal(got, path.matmul(a, b), "beside an eager call")


def test_inf_and_nan_survive_a_retry(path):
    a, b = DATA["mostly_doubts"](2, 1408, 1408)
    a[::3, 5], a[7, 9], b[11, ::50] = float("inf"), float("nan"), -float("inf")
    got, expected = path.matmul(a, b), product(a, b)
    is_finite = expected.isfinite()
    expect_equal(got.where(~is_finite, 0), expected.where(~is_finite, 0), "special")
    bound = bound_of(a, b).where(is_finite, 0)
    expect_within(got.where(is_finite, 0), expected.where(is_finite, 0), bound, "finite")
