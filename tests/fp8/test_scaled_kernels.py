"""`scaled_mm` on each of Hopper's fp8 configurations, with each schedule."""

from itertools import cycle, product

import pytest
import torch

import torch_tcmm as tcmm
from tests.fp8.support import (
    CONSTANT_RECIPES,
    FAST,
    FOR_EPILOGUES,
    HOPPER_FORMATS,
    INT8,
    MIXED_RECIPES,
    OUT_DTYPES,
    PLAIN,
    RECIPES,
    Scaled,
    check,
)
from tests.support import paths
from tests.support.reference import expect_equal

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("hopper")]
each_kernel = pytest.mark.parametrize("kernel", PLAIN + FAST)


def recipes_of(kernel):
    return CONSTANT_RECIPES if kernel in FAST else RECIPES


def case(kernel, m, n, k, multicast="", **fields):
    return Scaled(m, n, k, "cuda", kernel + multicast, fast_accumulate=kernel in FAST, **fields)


def in_turn(kernel, shapes, **fields):
    """Each shape with each recipe, while the outputs and the bias take turns."""
    outputs = cycle(product((False, True), OUT_DTYPES))
    for (m, n, k), recipe in product(shapes, recipes_of(kernel)):
        has_bias, out_dtype = next(outputs)
        bias = (n,) if has_bias else None
        yield case(kernel, m, n, k, recipe=recipe, bias=bias, out_dtype=out_dtype, **fields)


@each_kernel
def test_each_recipe_and_format(kernel):
    m, n, k = paths.FP8[kernel].tile
    recipes = recipes_of(kernel) + (MIXED_RECIPES[:3] if kernel in FAST else MIXED_RECIPES)
    forms = [{"recipe": recipe} for recipe in recipes]
    forms += [{"recipe": r, "formats": f} for r in recipes_of(kernel)[1:3] for f in HOPPER_FORMATS]
    plans = check(case(kernel, 2 * m + 131, 2 * n + 136, 5 * k + 16, **form) for form in forms)
    assert kernel in {plan.config for plan in plans}
    assert all(plan.config in paths.FP8 for plan in plans)


@each_kernel
def test_edges_and_tails(kernel):
    m, n, k = paths.FP8[kernel].tile
    shapes = [(1, 8, 16), (m, n, k), (m - 1, n + 1, k + 1), (m + 1, n - 8, 19 * k - 1)]
    check([*in_turn(kernel, shapes), *in_turn(kernel, shapes[2:], batch_invariant=True)])


@each_kernel
def test_many_tiles_for_each_block(kernel):
    m, n, k = paths.FP8[kernel].tile
    check(in_turn(kernel, [(19 * m + 1, 23 * n + 8, k), (19 * m + 1, 23 * n + 8, 3 * k + 16)]))


@each_kernel
@pytest.mark.parametrize("k", [129, 256, 384, 1168])
def test_stores_that_wait_for_the_next_tile(kernel, k):
    m, n, _ = paths.FP8[kernel].tile
    forms = product(recipes_of(kernel)[:3], (None, (23 * n + 8,)))
    check(
        case(kernel, 19 * m + 1, 23 * n + 8, k, recipe=recipe, bias=bias, out_dtype=torch.float16)
        for recipe, bias in forms
    )


@each_kernel
@pytest.mark.parametrize("multicast", ["@2x1", "@1x2", "@2x2", "@4x1", "@1x4"])
def test_multicast(kernel, multicast):
    """Most of these leave some blocks of the last cluster outside the output."""
    m, n, k = paths.FP8[kernel].tile
    shapes = [(3 * m - 3, 3 * n - 8, 18 * k + 16), (5, n + 8, 2 * k), (13 * m, 15 * n + 8, 3 * k)]
    check(in_turn(kernel, shapes, multicast=multicast))


@each_kernel
def test_sums_that_the_planner_may_split(kernel):
    """Few tiles for a cluster or the workspace, and part of a wave for stream-K."""
    m, n, k = paths.FP8[kernel].tile
    grids = [(1, 1, 8), (1, 9, 32), (1, 32, 32), (1, 2, 200), (12, 12, 40), (11, 16, 40)]
    shapes = [(down * m - 3, across * n - 8, deep * k + 16) for down, across, deep in grids]
    integers = (case(kernel, *shape, formats=(INT8, INT8)) for shape in shapes[1::2])
    # With fast sums, the longest K would outgrow the tensor cores' bits.
    exact = [shape for shape in shapes if kernel not in FAST or shape[2] < 8192]
    check([*in_turn(kernel, exact), *integers])


@each_kernel
def test_random_data(kernel):
    check(case(kernel, 300, 392, 1040, recipe=recipe, normal=True) for recipe in recipes_of(kernel))


def test_the_planner_splits_a_long_sum_for_a_few_rows():
    plans = check(Scaled(8, 512, 16384, "cuda", recipe=recipe) for recipe in RECIPES)
    assert [plan.config in PLAIN and plan.split_k > 1 for plan in plans] == [True] * len(RECIPES)


def test_fast_sums_run_only_where_they_are_permitted():
    fast = {"kernel": FAST[0], "fast_accumulate": True}
    forms = [{"kernel": FAST[0]}, {**fast, "batch_invariant": True}, {**fast, "recipe": RECIPES[2]}]
    plans = check(Scaled(300, 392, 1040, "cuda", normal=True, **form) for form in forms)
    assert [plan.config in PLAIN for plan in plans] == [True] * len(forms)


def test_a_configuration_for_an_epilogue_forces_only_its_family():
    plans = check(Scaled(300, 392, 528, "cuda", kernel) for kernel in FOR_EPILOGUES)
    assert {plan.kernel for plan in plans} == {"wgmma"}


@pytest.mark.parametrize(
    "recipe", [RECIPES[0], RECIPES[1], RECIPES[2], RECIPES[4]], ids=" by ".join
)
def test_invariant_bits_depend_on_neither_the_rows_nor_the_configuration(recipe):
    whole = Scaled(700, 392, 4112, "cuda", recipe=recipe, bias=(392,), normal=True)
    a, b, scale_a, *others = whole.tensors()
    options = {"batch_invariant": True, "fast_accumulate": True, "out_dtype": torch.float32}
    expected = tcmm.scaled_mm(a, b, scale_a, *others, **options)
    for kernel in (None, *paths.FP8):
        for rows in (slice(5, 6), slice(130, 163), slice(1, 700)):
            scale = scale_a[rows] if scale_a.dim() else scale_a
            got = tcmm.scaled_mm(a[rows], b, scale, *others, kernel=kernel, **options)
            expect_equal(got, expected[rows], kernel, rows)
