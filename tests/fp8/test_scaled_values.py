"""`scaled_mm` on the CPU, as the planner runs it, and through bfloat16."""

from itertools import product

import pytest
import torch

import torch_tcmm as tcmm
from tests.fp8.support import (
    E4M3,
    E5M2,
    FORMATS,
    INT8,
    KINDS,
    OUT_DTYPES,
    RECIPES,
    Scaled,
    check,
    reference,
    relative_error,
)
from tests.support.graphs import captured
from tests.support.reference import expect_equal
from tests.support.variants import layouts

BY_ROW_AND_BY_BLOCK = [("row", "row"), ("1x128", "128x128")]


def test_each_pair_of_scale_kinds(family):
    check(family.case(130, 264, 272, recipe=recipe) for recipe in product(KINDS, repeat=2))


def test_each_pair_of_formats(family):
    check(
        family.case(m, 136, 400, formats=formats, recipe=recipe, fast_accumulate=fast)
        for m, fast in ((3, False), (140, True))
        for formats, recipe in product(FORMATS, BY_ROW_AND_BY_BLOCK)
    )


@pytest.mark.parametrize("recipe", BY_ROW_AND_BY_BLOCK, ids=" by ".join)
def test_each_layout(family, recipe):
    modifiers = ("aligned", "odd", "offset", "step", "same_rows", "same_cols")
    forms = [form for modifier in modifiers for form in layouts(modifier)]
    forms += [{"scales": scales} for scales in ("T", "N+odd+offset", "T+step", "T+aligned")]
    check(family.case(131, 145, 261, recipe=recipe, **form) for form in forms)


def test_scales_that_are_expanded(family):
    a, b, scale_a, scale_b = family.case(140, 136, 400).tensors()
    expanded = scale_a.expand(-1, 4), scale_b[:, :1].expand(4, 136)
    got = tcmm.scaled_mm(a, b, *expanded, kernel=family.kernel)
    expect_equal(got, reference(a, b, *expanded))


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_the_shapes_of_a_scale_for_the_tensor(family, shape):
    a, b, *scales = family.case(5, 24, 48, recipe=("tensor", "tensor")).tensors()
    got = tcmm.scaled_mm(a, b, *(scale.view(shape) for scale in scales), kernel=family.kernel)
    assert got.dtype == torch.bfloat16
    expect_equal(got, reference(a, b, *scales))


def test_small_odd_and_empty_sizes(family):
    shapes = [(1, 1, 1), (1, 257, 129), (257, 1, 127), (2, 3, 5), (17, 129, 15), (65, 7, 1025)]
    shapes += [(0, 9, 130), (9, 0, 130), (9, 130, 0), (0, 0, 0)]
    check(
        family.case(*shape, recipe=recipe, a="N", b="T", bias=bias, out_dtype=out_dtype)
        for shape, recipe in product(shapes, RECIPES[:3])
        for bias, out_dtype in ((None, torch.float32), (shape[1:2], torch.bfloat16))
    )


@pytest.mark.parametrize("recipe", BY_ROW_AND_BY_BLOCK, ids=" by ".join)
def test_each_bias_and_output(family, recipe):
    m, n = 70, 136
    forms = [((n,), *dtypes) for dtypes in product(OUT_DTYPES, repeat=2)]
    forms += [
        (shape, dtype, dtype) for shape in ((), (1, n), (m, 1), (m, n)) for dtype in OUT_DTYPES
    ]
    check(
        family.case(m, n, 272, recipe=recipe, bias=bias, bias_dtype=dtype, out_dtype=out_dtype)
        for bias, dtype, out_dtype in forms
    )


def test_random_data(family):
    check(
        family.case(m, 264, 1040, recipe=recipe, out_dtype=out_dtype, normal=True)
        for m, out_dtype in ((9, torch.float32), (140, torch.bfloat16))
        for recipe in (*RECIPES, ("each k", "row"))
    )


@pytest.mark.parametrize("dtype", [E4M3, E5M2, INT8], ids=str)
def test_every_finite_value_comes_through(family, dtype):
    values = torch.arange(256, dtype=torch.uint8).view(dtype).float()
    a = torch.diag(values.nan_to_num(0, 0, 0)).to(family.device).to(dtype)
    identity = torch.eye(256, device=family.device).to(dtype)
    one = torch.ones((), device=family.device)
    for operands in ((a, identity.T), (identity, a.T)):
        got = tcmm.scaled_mm(*operands, one, one, out_dtype=torch.float32, kernel=family.kernel)
        expect_equal(got, a.float())


@pytest.mark.parametrize("recipe", BY_ROW_AND_BY_BLOCK, ids=" by ".join)
def test_a_nan_spoils_only_its_row_or_column(family, recipe):
    a, b, scale_a, scale_b = family.case(70, 136, 400, recipe=recipe).tensors()
    expected = reference(a, b, scale_a, scale_b)
    a.view(torch.uint8)[3, 399] = b.view(torch.uint8)[0, 130] = 0x7F
    scale_a[69, -1] = expected[3] = expected[69] = expected[:, 130] = torch.nan
    expect_equal(tcmm.scaled_mm(a, b, scale_a, scale_b, kernel=family.kernel), expected)


@pytest.mark.gpu
def test_an_int8_sum_is_exact_past_the_bits_of_float32(hopper):
    # The sum climbs to 2^27, where float32 drops the odd terms, and comes back.
    a = torch.full((16, 16384), 127, dtype=INT8, device="cuda")
    b = a.clone()
    b[:, 8192:] = -127
    b[:, 8191] = 126
    one = torch.ones((), device="cuda")
    got = tcmm.scaled_mm(a, b.T, one, one, out_dtype=torch.float32, batch_invariant=True)
    expect_equal(got, -127)


@pytest.mark.gpu
@pytest.mark.parametrize("m", [16, 1024])
def test_a_long_positive_sum_is_as_accurate_as_pytorchs(hopper, m):
    a, b = (torch.rand(rows, 16384, device="cuda").to(E4M3) for rows in (m, 2048))
    one = torch.ones((), device="cuda")
    tensors = (a, b.T, one, one)
    expected = reference(*tensors)
    ours, theirs = (
        relative_error(multiply(*tensors, out_dtype=torch.float32), expected)
        for multiply in (tcmm.scaled_mm, torch._scaled_mm)
    )
    assert ours <= 1.25 * theirs


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", [None, "tiled"])
@pytest.mark.parametrize("recipe", BY_ROW_AND_BY_BLOCK, ids=" by ".join)
def test_a_cuda_graph_reads_new_operands_and_scales(recipe, kernel):
    case = Scaled(40, 264, 4112, "cuda", kernel, recipe=recipe, b="N+odd", bias=(264,))
    tensors = case.tensors()
    tcmm.scaled_mm(*tensors, **case.options)
    graph, got = captured(lambda: tcmm.scaled_mm(*tensors, **case.options))
    for _ in range(2):
        for tensor, new in zip(tensors, case.tensors(), strict=True):
            tensor.copy_(new)
        graph.replay()
        expect_equal(got, reference(*tensors))
