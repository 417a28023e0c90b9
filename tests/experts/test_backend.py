"""The compile backend's rewriting of `aten._grouped_mm`."""

import pytest
import torch

from tests.compiler.support import FOR_AN_H100, Rewritten, primitives_called
from tests.experts.support import (
    assert_equal,
    grouped_inputs,
    grouped_reference,
    integers,
    moved,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("fresh_compiler")

SIZES = (8, 0, 24)


def product(a, b, offs=None):
    return torch._grouped_mm(a, b, offs)


def assert_right(compiled, inputs, device="cpu"):
    exact = moved(inputs, "cpu", torch.float64)
    upstream = integers(*grouped_reference(*exact).shape)
    results = with_gradients(compiled, moved(inputs, device, torch.bfloat16), upstream)
    expected = with_gradients(grouped_reference, exact, upstream)
    for result, wanted in zip(results, expected, strict=True):
        assert_equal(result, wanted)
    assert results[0].is_contiguous()


@pytest.mark.parametrize(
    ("form", "settings", "graphs"),
    [
        ("rows", {}, [["grouped"], ["grouped"] * 2]),
        ("inner", {}, [["grouped"], ["grouped"] * 2]),
        ("columns", {}, [["aten"], ["aten"] * 2]),
        ("columns", {"batch_invariant": True}, [["grouped"], ["grouped"] * 2]),
        ("rows", {"gpu": "A100"}, [["aten"], ["aten"] * 2]),
        ("rows", {"gpu": "A100", "kernel": "wmma"}, [["grouped"], ["grouped"] * 2]),
        ("rows", {"gpu": None}, [["aten"], ["aten"] * 2]),
    ],
)
def test_which_products_are_taken(form, settings, graphs):
    compiled = Rewritten(product, **settings)
    assert_right(compiled, grouped_inputs(form, SIZES, 16, 8)[:3])
    assert compiled.graphs == graphs


def test_two_batches_are_a_plain_product():
    a, b, compiled = integers(3, 8, 16), integers(3, 16, 8), Rewritten(product)
    assert_equal(compiled(a.bfloat16(), b.bfloat16()), a @ b)
    assert compiled.graphs == [["plain"]]


def test_new_sizes_do_not_recompile():
    compiled = Rewritten(product, dynamic=True)
    for sizes in (SIZES, (16, 40, 0)):
        assert_right(compiled, grouped_inputs("rows", sizes, 16, 8)[:3])
    assert len(compiled.graphs) == 2


@pytest.mark.slow
def test_inductor_returns_the_padded_rows_that_pytorch_would(device):
    a, b, offs, _ = grouped_inputs("rows", SIZES, 16, 13)
    tensors = a.to(device, torch.bfloat16), b.to(device, torch.bfloat16), offs.to(device)
    left = Rewritten(product)
    left(*tensors)
    assert left.graphs == [["aten"]]

    options = {"tcmm.batch_invariant": True, **(FOR_AN_H100 if device == "cpu" else {})}
    compiled = torch.compile(product, backend="tcmm", fullgraph=True, options=options)
    result = compiled(*tensors)
    assert_equal(result, grouped_reference(a, b, offs))
    assert result.stride() == (16, 1)
    assert primitives_called(lambda: compiled(*tensors)) == {"grouped_product": 1}


@pytest.mark.gpu
@pytest.mark.slow
def test_inductor_trains():
    compiled = torch.compile(product, backend="tcmm", fullgraph=True)
    assert_right(compiled, grouped_inputs("rows", (136, 0, 8, 400), 72, 136)[:3], "cuda")
