"""A long K must not cost accuracy, on any family and with any option."""

import pytest
import torch

import torch_tcmm
from bench.method.tf32 import pytorch_tf32
from tests.support import DEVICE
from tests.support.checking import check
from tests.support.paths import HALVES, TYPICAL, refusal
from tests.support.reference import expect_equal, product
from tests.support.tensors import copy_as, normal

pytestmark = pytest.mark.gpu

FLOATS = (*HALVES, torch.float32)


def relative_error(got, exact):
    return ((got - exact).abs().max() / exact.abs().max()).item()


@pytest.mark.parametrize("batch_invariant", [False, True])
def test_a_dot_product_of_ones_counts_past_2_to_the_24(family, served, batch_invariant):
    for path in served(family, FLOATS, batch_invariant=batch_invariant):
        ones = torch.ones(2**25, dtype=path.dtype, device=DEVICE)
        total = path.matmul(ones, ones, out_dtype=torch.float32, batch_invariant=batch_invariant)
        expect_equal(total, 2**25, path)


def test_a_dot_product_is_cut_even_where_pytorch_forbids_a_split_of_k():
    ones, settings = (
        torch.ones(2**29, dtype=torch.bfloat16, device=DEVICE),
        torch.backends.cuda.matmul,
    )
    settings.allow_bf16_reduced_precision_reduction = (False, False)
    try:
        with torch_tcmm.override():
            expect_equal(torch.dot(ones, ones), 2**29)
    finally:
        settings.allow_bf16_reduced_precision_reduction = True


@pytest.mark.slow
@pytest.mark.parametrize("batch_invariant", [False, True])
def test_a_dot_product_of_2_to_the_28_positive_terms(batch_invariant):
    x = torch.rand(2**28, device=DEVICE)
    exact = sum(part.double().square().sum() for part in x.split(2**24))
    with torch_tcmm.override(batch_invariant=batch_invariant):
        assert relative_error(x @ x, exact) < 1e-5


@pytest.mark.parametrize("batch_invariant", [False, True])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 2**24), (3, 5, 2**22 + 77), (96, 80, 2**20)])
def test_positive_terms_are_summed_about_as_well_as_by_pytorch(served, m, n, k, batch_invariant):
    for path in served("default", FLOATS, batch_invariant=batch_invariant):
        a, b = (torch.rand(side, k, device=DEVICE).to(path.dtype) for side in (m, n))
        exact = product(a, b.T)
        wide = {"out_dtype": torch.float32} if path.dtype in HALVES else {}
        on_tensor_cores = path.dtype in HALVES or path.precision == "tf32"
        with pytorch_tf32(path.precision == "tf32"):
            theirs = relative_error(torch.mm(a, b.T, **wide), exact)
        ours = relative_error(path.matmul(a, b.T, batch_invariant=batch_invariant, **wide), exact)
        # Invariant segments are long, to suit large outputs too, so tensor cores truncate more.
        floor = 2**-11 if batch_invariant and on_tensor_cores else 1e-5
        assert ours <= max(floor, 10 * theirs), (path, ours, theirs)


def test_segments_serve_every_operator_batch_and_layout(family, served):
    k = 2 * 65536 + 333
    forms = [
        {"a": "T", "b": "N+odd"},
        {"a_batch": (2, 1, 2), "b_batch": (3, 1), "a": "N+gaps", "b": "T+gaps"},
        {"op": "addmm_", "alpha": 2, "beta": -1, "out": "T"},
        {"op": "linear", "b": "T", "addend": "row", "activation": "relu", "residual": True},
    ]
    check(
        path._replace(precision=None).case(5, 9, k, batch_invariant=invariant, **form)
        for path in served(family, (torch.bfloat16,))
        for invariant in (None, True)
        if not refusal(path, batch_invariant=invariant)
        for form in forms
    )
    check(path.case(5, 9, k, normal=True, **forms[0]) for path in served(family, TYPICAL))


def test_an_invariant_long_sum_keeps_its_bits(served):
    for path in served("default", FLOATS, batch_invariant=True):
        a, b = normal(2, 150, 3 * 65536 + 40, dtype=path.dtype)
        options = {"batch_invariant": True, "out_dtype": torch.float32}
        whole = path.matmul(a, b.T, **options)
        expect_equal(path.matmul(a[7], b[9], **options), whole[7, 9], path, "dot")
        expect_equal(path.matmul(copy_as(a[:33], "T"), b.T, **options), whole[:33], path, "rows")
        gated = torch_tcmm.gated_linear(a, b[:64], b[64:128], **path.options, **options)
        alone = torch_tcmm.gated_linear(a[5], b[:64], b[64:128], **path.options, **options)
        expect_equal(alone, gated[5], path, "gated")
