"""PyTorch's `_grouped_mm` under an override, and grouped products in a recording."""

import pytest
import torch

import torch_tcmm as tcmm
from tests.experts.support import (
    FORMS,
    assert_equal,
    expert_inputs,
    grouped_inputs,
    grouped_reference,
    integers,
    moved,
    with_gradients,
)
from tests.support.paths import family_refusal, is_timed_card

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:.*runs on PyTorch")]

# PyTorch asks for 16-byte pitches, and for such groups where they divide a contiguous dimension.
SIZES = (136, 0, 8, 400, 64)


def inputs(form, sizes=SIZES, k=72, n=136):
    return grouped_inputs(form, sizes, k, n)[:3]


@pytest.mark.parametrize("options", [{}, {"batch_invariant": True}, {"kernel": "wmma"}], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_the_values_and_strides_are_pytorchs(form, options):
    if refusal := family_refusal(options.get("kernel")):
        pytest.skip(refusal)
    # Without an option PyTorch may run a gradient, and it promises nothing for an empty group.
    sizes = SIZES if options else tuple(filter(None, SIZES))
    exact = moved(inputs(form, sizes), "cpu", torch.float64)
    tensors = moved(exact, "cuda", torch.bfloat16)
    upstream = integers(*grouped_reference(*exact).shape)
    with tcmm.record() as products, tcmm.override(**options):
        results = with_gradients(torch._grouped_mm, tensors, upstream)
    expected = with_gradients(grouped_reference, exact, upstream)
    for place, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert_equal(result, wanted, place)
    assert results[0].stride() == torch._grouped_mm(*tensors).stride()
    assert sum(product.count for product in products) == 3
    assert all(product.operator == "aten::_grouped_mm" and product.reason for product in products)
    assert not options or all("_grouped_" in product.kernel for product in products)


def test_rows_past_the_last_offset_do_not_disturb_the_others():
    exact = grouped_inputs("rows", SIZES, 72, 136, tail=300)[:3]
    with tcmm.override():
        result = torch._grouped_mm(*moved(exact, "cuda", torch.bfloat16))
    assert_equal(result[: sum(SIZES)], grouped_reference(*exact)[: sum(SIZES)])


def test_a_models_products_run_on_tcmm():
    if not is_timed_card():
        pytest.skip("needs Hopper")
    a, b, offs = moved(inputs("rows", (100, 700, 0, 224) * 4, 1024, 512), "cuda", torch.bfloat16)
    with tcmm.record() as products, tcmm.override():
        with_gradients(torch._grouped_mm, (a, b, offs), torch.ones(len(a), 512))
    assert [product.kernel.startswith("wgmma_grouped_") for product in products] == [True] * 3


def test_a_form_that_would_be_copied_stays_with_pytorch():
    tensors = moved(inputs("columns"), "cuda", torch.bfloat16)
    with tcmm.record() as products, tcmm.override():
        torch._grouped_mm(*tensors)
    assert [(product.kernel, "copy" in product.reason) for product in products] == [
        ("PyTorch", True)
    ]


def test_rows_are_padded_as_pytorch_pads_them():
    exact = inputs("rows", n=13)
    with tcmm.override(batch_invariant=True):
        result = torch._grouped_mm(*moved(exact, "cuda", torch.bfloat16))
    assert result.stride() == (16, 1)
    assert_equal(result, grouped_reference(*exact))


def test_two_batches_are_a_plain_product():
    a, b = integers(3, 40, 72), integers(3, 72, 24)
    with tcmm.record() as products, tcmm.override(batch_invariant=True):
        assert_equal(torch._grouped_mm(*moved((a, b), "cuda", torch.bfloat16)), a @ b)
    assert [(bool(p.plan), "grouped" in p.kernel) for p in products] == [(True, False)]


def test_direct_calls_are_recorded_but_not_timed(tmp_path):
    with tcmm.record() as products, torch.no_grad():
        tcmm.grouped_mm(*moved(grouped_inputs("rows", SIZES, bias=True), "cuda", torch.bfloat16))
        tcmm.experts(*moved(expert_inputs(hidden=64, inner=128), "cuda", torch.bfloat16))
    assert len(products) == 3
    assert all("grouped" in p.epilogue and "_grouped_" in p.kernel for p in products)
    assert sum("bias" in product.epilogue for product in products) == 1
    assert "3 of 3 calls ran on tcmm" in str(products)
    assert all(timing.obstacle for timing in products.compare(progress=False).timings)
    products.tune(tmp_path / "tuning.json", progress=False)
