"""Dots, matrix-vector and narrow products, and batches of tiny complex matrices."""

import itertools

import pytest
import torch

import torch_tcmm
from tests.support import paths, schedules
from tests.support.checking import check
from tests.support.reference import expect_equal, product
from tests.support.tensors import copy_as, normal, small_integers
from tests.support.variants import layouts

pytestmark = pytest.mark.gpu

STREAM_CONFIGS = [name for name, config in paths.CONFIGS.items() if config.family == "stream"]

# As M, N and K. Between them they split K not at all, within a block, and through the workspace.
THIN_SHAPES = [
    (1, 1, 1000),
    (1, 1, 300_007),
    (5, 1, 70_001),
    (1, 1028, 2052),
    (3001, 1, 515),
    (13, 772, 1540),
    (2050, 7, 388),
    (4100, 16, 16),
    (260, 1031, 5),
]


@pytest.mark.parametrize("shape", THIN_SHAPES, ids=str)
def test_thin_shapes_in_every_layout(served, shape):
    check(
        path.case(*shape, **layout)
        for path in served("stream")
        for modifiers in (["aligned"], ["odd", "offset"], ["step"])
        for layout in layouts(*modifiers)
    )


@pytest.mark.parametrize("name", STREAM_CONFIGS)
def test_each_configuration_on_thin_shapes_and_batches(served, name):
    path = served(name)[-1]
    batches = {"a_batch": (37, 1), "b_batch": (3,), "op": "addmm", "addend": "column"}
    check(
        path.case(*shape, **form, **layout)
        for layout in layouts("aligned")
        for shape, form in [
            *((shape, {}) for shape in THIN_SHAPES if shape[2] < 10_000),
            ((68, 1, 44), batches),
            ((3, 20, 2100), batches),
        ]
    )


@pytest.mark.parametrize("name", paths.HALF_MMA)
def test_each_width_of_load_with_each_store(served, name):
    check(case for path in served(name) for case in schedules.load_widths(path))


@pytest.mark.parametrize("name", paths.HALF_MMA)
def test_whole_quads_that_are_aligned_only_as_pairs(served, name):
    for path in served(name):
        square = small_integers(86, 86, dtype=path.dtype)[2:, 2:]
        for a, b in itertools.product((square, square.T), repeat=2):
            expect_equal(path.matmul(a, b, out_dtype=torch.float32), product(a, b).float(), path)


@pytest.mark.parametrize("name", paths.HALF_MMA)
def test_halves_on_tensor_cores_keep_their_bits_in_any_layout(served, name):
    for path in served(name):
        a, b = normal(76, 1004, dtype=path.dtype), normal(1004, 40, dtype=path.dtype)
        bias = normal(40, dtype=path.dtype)
        options = {"alpha": 0.3, "beta": -1.7, "kernel": name, "batch_invariant": True}
        expected = torch_tcmm.addmm(bias, a, b, **options)
        for layout in ("T", "N+odd", "T+step"):
            got = torch_tcmm.addmm(*(copy_as(x, layout) for x in (bias, a[3:], b)), **options)
            expect_equal(got, expected[3:], path, layout)
        narrower = torch_tcmm.addmm(bias[:38], a, b[:, :38], **options)
        expect_equal(narrower, expected[:, :38], path, "the other store")


@pytest.mark.parametrize("name", [name for name in STREAM_CONFIGS if name not in paths.HALF_MMA])
def test_an_unsplit_sum_has_the_bits_of_the_tiled_kernel(served, name):
    path = served(name)[-1]
    a, b = normal(77, 1003, dtype=path.dtype), normal(1003, 41, dtype=path.dtype)
    expected = torch_tcmm.matmul(a, b, kernel="tiled", batch_invariant=True)
    for layout in ("N+aligned", "T+aligned", "N+odd"):
        got = path.matmul(copy_as(a, layout), copy_as(b, layout), batch_invariant=True)
        expect_equal(got, expected, layout)


def test_a_split_sum_gives_the_same_bits_every_time(served):
    for path in served("stream"):
        for m, n, k in THIN_SHAPES:
            a, b = normal(m, k, dtype=path.dtype), normal(k, n, dtype=path.dtype)
            expect_equal(path.matmul(a, b), path.matmul(a, b), path, m, n, k)


def complex_integers(*shape, dtype):
    real, imaginary = small_integers(2, *shape, dtype=dtype.to_real())
    return torch.complex(real, imaginary)


@pytest.mark.parametrize("dtype", paths.COMPLEX, ids=str)
@pytest.mark.parametrize("side", [2, 3, 4])
def test_tiny_complex_batches_with_conjugates_and_coefficients(dtype, side):
    a, b, c = complex_integers(3, 1031, side, side, dtype=dtype)
    alpha, beta = 1 + 2j, -1j
    kernel = None if paths.is_timed_card() else "tiny"
    for left, right, addend in ((a, b, c), (a.mH, b, c), (a, b.conj(), c.mH)):
        with torch_tcmm.record() as products, torch_tcmm.override(kernel=kernel):
            plain = left @ right
            scaled = torch.baddbmm(addend, left, right, alpha=alpha, beta=beta)
        assert {call.kernel.partition("_")[0] for call in products} == {"tiny"}
        expect_equal(plain, product(left, right))
        expect_equal(scaled, alpha * product(left, right) + beta * addend)


@pytest.mark.parametrize("dtype", paths.COMPLEX, ids=str)
def test_gradients_of_tiny_complex_batches(dtype):
    a, b, grad = complex_integers(3, 1031, 3, 3, dtype=dtype)
    expected = product(grad, b.mH), product(a.mH, grad)
    leaves = a.requires_grad_(), b.requires_grad_()
    for multiply in (torch_tcmm.matmul, torch.matmul):
        with torch_tcmm.override():
            gradients = torch.autograd.grad(multiply(*leaves), leaves, grad)
        for got, wanted in zip(gradients, expected, strict=True):
            expect_equal(got, wanted, multiply)
