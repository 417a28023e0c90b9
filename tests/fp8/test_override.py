"""PyTorch's `_scaled_mm`, `_scaled_mm_v2` and `_int_mm` under an override."""

import pytest
import torch
from torch.nn import functional
from torch.nn.functional import ScalingType
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.fp8.support import CONSTANT_RECIPES, E4M3, E5M2, INT8, RECIPES, Scaled, reference
from tests.support.reference import expect_equal, product

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.usefixtures("hopper"),
    pytest.mark.filterwarnings("error:.*runs on PyTorch"),
]

SCALING_TYPES = {
    "tensor": ScalingType.TensorWise,
    "row": ScalingType.RowWise,
    "1x128": ScalingType.BlockWise1x128,
    "128x128": ScalingType.BlockWise128x128,
}


def inputs(recipe, m=256, k=512, **fields):
    """Dense operands and scales. PyTorch's block recipes take no bias."""
    bias = (384,) if recipe in CONSTANT_RECIPES else None
    case = Scaled(m, 384, k, "cuda", recipe=recipe, a="N", b="T", bias=bias, **fields)
    return [tensor.clone() for tensor in case.tensors()]


def column_major(matrix):
    return matrix.T.contiguous().T


def first_form(recipe, a, b, scale_a, scale_b, bias=None, **keywords):
    scale_a = column_major(scale_a) if recipe[0] == "1x128" else scale_a
    scale_b = column_major(scale_b) if recipe[1] == "128x128" else scale_b
    return torch._scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=torch.bfloat16, **keywords)


def block_scale(scale, kind):
    """As the second form takes a scale that has a row for each line or block of lines."""
    if kind == "1x128":
        return column_major(scale)
    return functional.pad(scale, (0, -scale.shape[1] % 4), value=torch.nan).contiguous().T


def second_form(recipe, a, b, scale_a, scale_b, bias=None, **keywords):
    if recipe not in CONSTANT_RECIPES:
        scale_a, scale_b = block_scale(scale_a, recipe[0]), block_scale(scale_b.T, recipe[1])
    kind_a, kind_b = ([SCALING_TYPES[kind].value] for kind in recipe)
    scales = ([scale_a], kind_a, [], [scale_b], kind_b, [])
    return torch._scaled_mm_v2(a, b, *scales, bias, torch.bfloat16, **keywords)


def on_tcmm(function, *arguments, options=None, **keywords):
    with tcmm.record() as products, tcmm.override(**options or {}):
        result = function(*arguments, **keywords)
    assert [(p.count, bool(p.plan)) for p in products] == [(1, True)], str(products)
    return result


each_form = pytest.mark.parametrize("form", [first_form, second_form])
each_recipe = pytest.mark.parametrize("recipe", RECIPES, ids=" by ".join)


@each_form
@each_recipe
def test_the_result_is_pytorchs(form, recipe):
    tensors = inputs(recipe)
    got = on_tcmm(form, recipe, *tensors)
    expect_equal(got, reference(*tensors))
    if recipe in CONSTANT_RECIPES or torch.version.cuda >= "12.9":  # cuBLAS's block scales
        assert_close(got, form(recipe, *tensors), check_stride=True)


@each_form
@each_recipe
def test_the_out_form_with_padded_scales_under_batch_invariance(form, recipe):
    tensors = inputs(recipe, k=640, formats=(E5M2, E4M3))
    expected = reference(*tensors)
    for shape in (expected.shape, (0,)):
        out = torch.empty(shape, dtype=torch.bfloat16, device="cuda")
        assert on_tcmm(form, recipe, *tensors, out=out, options={"batch_invariant": True}) is out
        expect_equal(out, expected)


def test_the_functional_form_with_fast_sums():
    a, b, scale_a, scale_b, bias = tensors = inputs(("row", "row"), m=3)
    scales = (scale_a, ScalingType.RowWise, scale_b, ScalingType.RowWise)
    got = on_tcmm(functional.scaled_mm, a, b, *scales, bias=bias, use_fast_accum=True)
    expect_equal(got, reference(*tensors))


def test_an_fp8_output_stays_with_pytorch():
    a, b, scale_a, scale_b, _ = inputs(("tensor", "tensor"))
    tensors = (a, b, scale_a / 64, scale_b)
    with tcmm.record() as products, tcmm.override():
        got = torch._scaled_mm(*tensors)
    assert got.dtype == E4M3
    expect_equal(got.float(), torch._scaled_mm(*tensors).float())
    assert [(product.kernel, bool(product.reason)) for product in products] == [("PyTorch", True)]
    assert all(timing.obstacle for timing in products.compare(progress=False).timings)


def test_a_wrong_scale_still_raises():
    a, b, scale_a, scale_b, _ = inputs(("row", "row"))
    with tcmm.override(), pytest.raises((RuntimeError, ValueError), match=r"(?i)scal"):
        torch._scaled_mm(a, b, scale_a[:7], scale_b, out_dtype=torch.bfloat16)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_int_mm(is_transposed):
    a, b = torch.randint(-128, 128, (2, 520, 520), dtype=INT8, device="cuda")
    b = b.T if is_transposed else b
    got = on_tcmm(torch._int_mm, a, b)
    assert (got.dtype, got.is_contiguous()) == (torch.int32, True)
    expect_equal(got, product(a, b))
    out = torch.empty_like(got)
    assert on_tcmm(torch._int_mm, a, b, out=out) is out
    expect_equal(out, got)
