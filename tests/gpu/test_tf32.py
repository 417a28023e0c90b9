"""TF32 on tcmm's own kernels is as accurate as cuBLAS's, on any data."""

import math

import pytest
import torch

import torch_tcmm
from bench.method.tf32 import pytorch_tf32
from tests.support import DEVICE
from tests.support.paths import CONFIGS
from tests.support.reference import expect_equal, product
from tests.support.tensors import copy_as, normal, small_integers

pytestmark = pytest.mark.gpu

KERNELS = [name for name, config in CONFIGS.items() if config.precision == "tf32"]
SCALED = [name for name in KERNELS if "_scaled_" in name]
SUMMING_IN_SPANS = [name for name in KERNELS if math.prod(CONFIGS[name].tile[:2]) <= 128 * 128]


def powers_of_two(*shape, span):
    return torch.randint(-span, span + 1, shape, device=DEVICE).float().exp2()


def with_opposite_scales(a, b):
    scales = powers_of_two(len(b), span=40)
    return a * scales, b / scales[:, None]


def with_one_tiny_element_selected(a, b):
    a[3, 5] = 1e-12
    return a, torch.eye(*b.shape, device=DEVICE)


DATA = {
    "normal": lambda a, b: (a, b),
    "positive": lambda a, b: (a.abs(), b.abs()),
    "huge by tiny": lambda a, b: (a * 1e36, b * 1e-30),
    "scaled lines": lambda a, b: (
        a * powers_of_two(len(a), 1, span=50),
        b * powers_of_two(b.shape[1], span=50),
    ),
    "scaled elements": lambda a, b: tuple(x * powers_of_two(*x.shape, span=40) for x in (a, b)),
    "opposite scales": with_opposite_scales,
    "softmax": lambda a, b: ((8 * a).softmax(1), b),
    "gelu": lambda a, b: (torch.nn.functional.gelu(3 * a - 2), b),
    "one tiny element": with_one_tiny_element_selected,
}


def errors(got, a, b):
    """The rms and the largest error, each element's as a share of the sum of its terms' sizes."""
    shares = ((got - product(a, b)) / product(a.abs(), b.abs())).nan_to_num(0, 1, 1).abs()
    return shares.square().mean().sqrt().item(), shares.max().item()


@pytest.mark.parametrize("layouts", ["NN", "NT", "TN"])
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("kernel", ["wgmma", "wgmma_tf32_128x256", *SCALED])
def test_the_error_is_within_a_tenth_of_cublas(served, kernel, data, layouts):
    (path,) = (path for path in served(kernel) if path.precision == "tf32")
    torch.manual_seed(0)
    operands = DATA[data](*(normal(*s, dtype=path.dtype) for s in ((1536, 1024), (1024, 2048))))
    a, b = map(copy_as, operands, layouts)
    with pytorch_tf32(True):
        theirs = errors(a @ b, a, b)
    ours = errors(path.matmul(a, b), a, b)
    assert ours[0] <= 1.1 * theirs[0] and ours[1] <= 1.1 * theirs[1], (ours, theirs)


@pytest.mark.parametrize("layouts", ["NN", "NT", "TN", "TT"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_operands_are_rounded_to_nearest(served, kernel, layouts):
    (path,) = served(kernel)
    values = normal(256, 256, dtype=path.dtype)
    bits = values.view(torch.int32)
    rounded = ((bits + 0xFFF + (bits >> 13 & 1)) & -0x2000).view(torch.float32)
    identity = torch.eye(256, device=DEVICE)
    for operands in ((values, identity), (identity, values)):
        expect_equal(path.matmul(*map(copy_as, operands, layouts)), rounded)


@pytest.mark.parametrize("data", ["normal", "one tiny element", "infinite"])
@pytest.mark.parametrize("kernel", SCALED)
def test_exactly_one_of_the_two_gemms_works(served, kernel, data):
    """In place, a second would add the product again."""
    (path,) = served(kernel)
    a, b, c = (small_integers(*s, dtype=path.dtype) for s in ((300, 512), (512, 520), (300, 520)))
    if data == "one tiny element":
        a[3], c[3] = 0, 0
        a[3, 5], a[3, 6], b[6] = 2.0**-60, 1, 0
    if data == "infinite":
        a[3, 5], b[5] = torch.inf, 1
    expected = (c + product(a, b)).float()
    expect_equal(torch_tcmm.addmm_(c, a, b, **path.options), expected)


@pytest.mark.parametrize("layouts", ["NN", "NT", "TN", "TT"])
@pytest.mark.parametrize("kernel", SUMMING_IN_SPANS)
def test_a_small_tile_hardly_truncates_a_long_sum(served, kernel, layouts):
    """With enough tiles to fill the GPU, nothing splits K. One sum would fall short by 5e-5."""
    (path,) = served(kernel)
    torch.manual_seed(0)
    a, b = (normal(*s, dtype=path.dtype).abs() for s in ((2048, 8200), (8200, 2048)))
    got = path.matmul(*map(copy_as, (a, b), layouts))
    assert abs((got / product(a, b)).mean().item() - 1) < 1e-5


@pytest.mark.parametrize(("m", "n", "k"), [(2952, 736, 54445), (1887, 705, 17583)])
def test_an_unaligned_sum_of_one_sign_is_as_accurate_as_cublas(served, m, n, k):
    """cuBLAS splits K here, although the tiles fill the GPU."""
    served("wgmma")
    a, b = torch.rand(m, k, device=DEVICE), torch.rand(n, k, device=DEVICE).T
    with pytorch_tf32(True):
        theirs = errors(a @ b, a, b)
    assert errors(torch_tcmm.matmul(a, b, precision="tf32"), a, b)[0] <= 1.1 * theirs[0]
