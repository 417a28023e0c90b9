"""The product with a packed weight: on Hopper's configurations, and with the weight expanded."""

from itertools import cycle, product
from typing import NamedTuple

import pytest
import torch
from torch.nn import functional

import torch_tcmm as tcmm
from tests.quantization.products import (
    FORMS,
    FP8_NAN,
    Weight,
    check,
    expect_product,
    multiply,
    random_plain,
    random_weight,
    with_every_code,
)
from tests.quantization.support import FORMATS, HALVES, assert_near
from tests.support import DEVICE, paths
from tests.support.graphs import captured
from tests.support.reference import ACTIVATIONS, expect_equal
from tests.support.schedules import SPLIT_IN_CLUSTER, STREAM_K
from tests.support.tensors import copy_as
from torch_tcmm.quantization.packing import packed_linear

EXPANDING = "wmma"  # It decodes nothing, as on any GPU but Hopper
each_format = pytest.mark.parametrize("format", FORMATS)


class Target(NamedTuple):
    device: str
    kernel: str | None = None

    @property
    def tile(self):
        return paths.PACKED[self.kernel].tile if self.kernel in paths.PACKED else (16, 128, 64)

    def weight(self, *description):
        return random_weight(*description, device=self.device)

    def check(self, *arguments, **options):
        plans = check(*arguments, kernel=self.kernel, **options)
        if self.kernel in paths.PACKED:
            assert [plan.config for plan in plans] == [self.kernel]
        return plans

    def check_in_turn(self, format, shapes, **options):
        """The group sizes and the dtypes take turns, and two shapes in three have a bias."""
        plans = []
        for (m, n, k), form, has_bias in zip(shapes, cycle(FORMS), cycle((True, False, True))):
            weight = self.weight(format, n, k, *form)
            bias = weight.bias() if has_bias else None
            plans += self.check(weight.rows(m), weight, bias, **options)
        return plans


def on_gpu(*kernels):
    marks = pytest.mark.gpu
    return [pytest.param(Target(DEVICE, k), id=k or DEVICE, marks=marks) for k in kernels]


def served(target):
    if refusal := paths.family_refusal(target.kernel):
        pytest.skip(refusal)
    return target


@pytest.fixture(
    params=[pytest.param(Target("cpu"), id="cpu"), *on_gpu(None, EXPANDING, *paths.PACKED)]
)
def target(request):
    return served(request.param)


@pytest.fixture(params=on_gpu(*paths.PACKED))
def decoding(request):
    return served(request.param)


@pytest.fixture
def hopper():
    return served(Target(DEVICE, "wgmma"))


@each_format
def test_one_hot_rows_give_the_weight_exactly(target, format):
    for form in FORMS:
        weight = with_every_code(format, 264, 296, *form, device=target.device)
        identity = torch.eye(296, dtype=form[1], device=target.device)
        picked = torch.arange(296) if identity.is_cuda else torch.randperm(296)[:16]
        got = multiply(identity[picked], weight, kernel=target.kernel)
        expect_equal(got, weight.matrix.T[picked], *form)


@each_format
def test_the_gradient_expands_the_weight_exactly(device, format):
    for form in FORMS:
        weight = with_every_code(format, 264, 137, *form, device=device)
        x = weight.rows(264).requires_grad_()
        identity = torch.eye(264, dtype=x.dtype, device=device)
        (got,) = torch.autograd.grad(packed_linear(x, weight.packed, None, None), x, identity)
        expect_equal(got, weight.matrix, *form)


@each_format
def test_random_data(target, format):
    """K goes round the ring of stages more than once."""
    m, n, k = target.tile
    shape = (m + 3, 2 * n + 8, 37 * k + 40) if target.device != "cpu" else (3, n + 8, 168)
    target.check_in_turn(format, [shape] * len(FORMS))
    target.check_in_turn(format, [shape] * len(FORMS), batch_invariant=True)


@each_format
def test_edges_and_tails(target, format):
    m, n, k = target.tile
    shapes = [(1, 1, 1), (1, 8, 16), (m, n, k), (m - 1, n + 1, k + 1), (m + 1, n - 1, 3 * k - 1)]
    shapes += [(2, 3, 33), (7, n + 2, 136), (9, 66, 2 * k - 8), (2 * m + 1, 2 * n + 63, 31)]
    target.check_in_turn(format, shapes + shapes[::-1])


@each_format
def test_many_tiles_for_each_block(decoding, format):
    m, n, k = decoding.tile
    shapes = [(19 * m + 1, 37 * n + extra, depth) for extra in (8, 7) for depth in (k, 5 * k + 8)]
    decoding.check_in_turn(format, [*shapes, (3, 700 * n + 8, 3 * k)])


def long_sums(tile, grids):
    """Outputs with aligned rows and with odd ones, for counts of tiles along M, N and K."""
    m, n, k = tile
    return [
        (down * m - 3, across * n - short, deep * k + 8)
        for (down, across, deep), short in zip(grids, cycle((8, 8, 7)))
    ]


@each_format
def test_k_split_in_a_cluster(decoding, format):
    grids = [(1, across, deep) for across in (1, 9, 20, 28, 40, 60) for deep in (5, 66)]
    plans = decoding.check_in_turn(format, long_sums(decoding.tile, grids), activation="relu")
    assert any(SPLIT_IN_CLUSTER in plan.reason and plan.split_k > 1 for plan in plans)


@each_format
def test_part_of_a_wave(decoding, format):
    grids = [(12, 12, 40), (14, 10, 160), (11, 16, 40), (9, 10, 160), (10, 22, 40), (1, 140, 40)]
    plans = decoding.check_in_turn(format, long_sums(decoding.tile, grids), activation="relu")
    if decoding.tile[0] >= 128:  # A smaller tile has no stream-K
        assert any(STREAM_K in plan.reason for plan in plans)


@pytest.mark.gpu
@each_format
def test_the_planner_decodes_at_any_number_of_rows(hopper, format):
    shapes = [(m, 1024, 4096) for m in (1, 16, 17, 100, 129, 300, 2049)]
    plans = Target(DEVICE).check_in_turn(format, shapes)
    assert [plan.config in paths.PACKED for plan in plans] == [True] * len(shapes)
    assert plans[0].split_k > 1


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation(target, activation):
    for (dtype, n), format in zip(product(HALVES, (136, 131)), cycle(FORMATS)):
        weight = target.weight(format, n, 200, 64, dtype)
        for bias in (None, weight.bias()):
            target.check(weight.rows(target.tile[0] + 3), weight, bias, activation)


@pytest.mark.parametrize("k", [131, 200])
def test_operands_in_any_layout_among_nans(target, k):
    weight = target.weight("int4", 136, k, 32)
    x, bias = weight.rows(target.tile[0] + 3), weight.bias()
    target.check(x[:1].expand_as(x), weight, bias[:1].expand_as(bias))
    for layout in ("N", "N+aligned", "N+odd", "N+offset", "N+step", "T", "T+aligned"):
        target.check(copy_as(x, layout, x.device), weight, copy_as(bias, layout, x.device))


def test_buffers_in_any_layout(target):
    weight = target.weight("int8", 136, 200, 32)
    for layout in ("N", "N+offset", "N+step"):
        codes, scales = (copy_as(buffer, layout, target.device) for buffer in weight.packed[-2:])
        moved = weight._replace(packed=weight.packed._replace(codes=codes, scales=scales))
        target.check(weight.rows(5), moved)


def test_any_leading_dimensions(target):
    weight = target.weight("int4", 24, 72)
    for x in (weight.rows(), weight.rows(2, 3, 5), weight.rows(5, 3).transpose(0, 1)):
        target.check(x, weight, weight.bias())


@each_format
def test_a_nan_in_x_stays_in_its_row(target, format):
    weight = target.weight(format, 136, 200)
    x = weight.rows(target.tile[0] + 3)
    expected = multiply(x, weight, kernel=target.kernel)
    # Its first element follows the end of the row before it.
    x[5, 0] = expected[5] = torch.nan
    expect_equal(multiply(x, weight, kernel=target.kernel), expected)


def test_a_nan_code_stays_in_its_column(target):
    for form in FORMS:
        plain = random_plain("fp8", 136, 200, *form, device=target.device)
        weight = Weight.of(plain)
        x = weight.rows(5)
        expected = multiply(x, weight, kernel=target.kernel)
        for row, column, code in ((6, 0, FP8_NAN), (131, 199, 0x80 | FP8_NAN)):
            plain.codes.view(torch.uint8)[row, column] = code
            expected[:, row] = torch.nan
        expect_equal(multiply(x, Weight.of(plain), kernel=target.kernel), expected, *form)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 24, 72), (5, 0, 72), (5, 24, 0), (0, 0, 0)])
def test_empty_sizes(target, m, n, k):
    for format, group_size in product(FORMATS, (32, None)):
        weight = target.weight(format, n, k, group_size)
        x, bias = weight.rows(m).requires_grad_(), weight.bias()
        with torch.no_grad():
            got = multiply(x, weight, bias, "relu", kernel=target.kernel)
        expect_equal(got, bias.relu().expand(m, n), format, group_size)
        output = packed_linear(x, weight.packed, None, None, kernel=target.kernel)
        expect_equal(output, x.new_zeros(m, n), format, group_size)
        expect_equal(torch.autograd.grad(output.sum(), x)[0], torch.zeros_like(x))


@pytest.mark.gpu
@each_format
@pytest.mark.parametrize("form", FORMS[::3], ids=str)
def test_invariant_bits_depend_on_neither_the_rows_nor_the_configuration(hopper, format, form):
    weight = hopper.weight(format, 392, 4112, *form)
    x, epilogue = weight.rows(700), (weight.bias(), "gelu")
    expected = multiply(x, weight, *epilogue, batch_invariant=True)
    expect_product(expected, x, weight, *epilogue)
    for kernel in (None, *paths.PACKED):
        for rows in (slice(5, 6), slice(130, 163), slice(1, 700)):
            got = multiply(x[rows], weight, *epilogue, kernel=kernel, batch_invariant=True)
            expect_equal(got, expected[rows], kernel, rows)


def write_by_copies(held, new):
    return lambda: (held.scales.copy_(new.scales), held.codes.copy_(new.codes))


def write_by_kernels(held, new):
    """A contiguous `copy_` is no kernel."""
    return lambda: (held.scales.copy_(new.scales), torch.add(new.codes, 0, out=held.codes))


def write_by_a_product(held, new):
    """tcmm's kernels let the next one start early, and this one is long in writing the scales."""
    scales = new.scales.view(-1, 256)
    identity = torch.eye(len(scales), 8192, dtype=scales.dtype, device=scales.device)
    padded = functional.pad(scales, (0, 0, 0, 8192 - len(scales)))

    def write():
        held.codes.copy_(new.codes)
        tcmm.matmul(identity, padded, out=held.scales.view_as(scales), batch_invariant=True)

    return write


@pytest.mark.parametrize("writer", [write_by_copies, write_by_kernels, write_by_a_product])
def test_a_weight_that_was_written_just_before(decoding, writer):
    held, *weights = (decoding.weight("int4", 1024, 1024) for _ in range(3))
    x, writes = held.rows(5), [writer(held.packed, weight.packed) for weight in weights]

    def steps():
        outputs = []
        for write in writes * 3:
            write()
            outputs.append(packed_linear(x, held.packed, None, None, kernel=decoding.kernel))
        return outputs

    eager = steps()
    graph, replayed = captured(steps)
    graph.replay()
    for got, weight in zip(eager + replayed, cycle(weights)):
        expect_product(got, x, weight)


@pytest.mark.parametrize("activation", [None, "silu"])
def test_first_and_second_derivatives(target, activation):
    def derivatives(function, x, bias, grad, probe):
        x, bias, grad = (tensor.clone().requires_grad_() for tensor in (x, bias, grad))
        output = function(x, bias)
        first = torch.autograd.grad(output, (x, bias), grad, create_graph=True)
        second = torch.autograd.grad(first[0], (grad, x, bias) if activation else grad, probe)
        return output, *first, *second

    def ours(x, bias):
        return packed_linear(x, weight.packed, bias, activation, kernel=target.kernel)

    def exact(x, bias):
        z = functional.linear(x, weight.matrix.double(), bias)
        return ACTIVATIONS[activation](z) if activation else z

    for format, dtype in zip(FORMATS, cycle(HALVES)):
        weight = target.weight(format, 131, 72, 32, dtype)
        inputs = weight.rows(2, 5) / 4, weight.bias(), weight.normal(2, 5, 131), weight.rows(2, 5)
        expected = derivatives(exact, *(tensor.double() for tensor in inputs))
        for got, wanted in zip(derivatives(ours, *inputs), expected, strict=True):
            assert got.dtype == dtype
            assert_near(got, wanted)
