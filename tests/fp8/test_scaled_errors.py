"""What `scaled_mm` refuses, and how it says so."""

import re

import pytest
import torch

import torch_tcmm as tcmm
from tests.fp8.support import E4M3
from tests.support.tracing import gpu_kernels


def arguments(device):
    a, b = (torch.ones(shape, device=device).to(E4M3) for shape in ((300, 520), (520, 700)))
    one = torch.ones((), device=device)
    return {"a": a, "b": b, "scale_a": one, "scale_b": one}


def assert_each_is_refused(good, changes):
    for change, words in changes:
        with pytest.raises(RuntimeError, match=f"tcmm: .*{words}"):
            tcmm.scaled_mm(**good | change)


def mistakes(good):
    a, b, one, _ = good.values()
    return [
        ({"scale_a": one.new_ones(300)}, "scale_a"),
        ({"scale_a": one.new_ones(2, 1)}, "scale_a"),
        ({"scale_a": one.new_ones(300, 4)}, "scale_a"),
        ({"scale_a": one.new_ones(1, 300, 1)}, "scale_a"),
        ({"scale_a": one.double()}, "scale_a"),
        ({"scale_b": one.new_ones(700, 1)}, "scale_b"),
        ({"scale_b": one.bfloat16()}, "scale_b"),
        ({"a": a.bfloat16()}, "(?i:bfloat16)"),
        ({"b": b.view(torch.uint8)}, "(?i:byte|uint8)"),
        ({"b": b.view(torch.float8_e4m3fnuz)}, "e4m3fnuz"),
        ({"a": a[None]}, "300, 520"),
        ({"b": b[1:]}, "519"),
        ({"bias": one.new_ones(699)}, "bias"),
        ({"bias": one.new_ones(2, 300, 700)}, "bias"),
        ({"bias": one.new_ones(700).long()}, "bias"),
        ({"out_dtype": E4M3}, "dtype"),
        ({"out_dtype": torch.float64}, "dtype"),
        ({"kernel": "quick"}, "quick"),
        ({"precision": "fp4"}, "fp4"),
    ]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_mistake_is_named(device):
    good = arguments(device)
    assert tcmm.scaled_mm(**good).shape == (300, 700)
    assert_each_is_refused(good, mistakes(good))


@pytest.mark.parametrize(
    "wrong", [torch.ones(7, 7), torch.ones(300, 1).double()], ids=["shape", "dtype"]
)
def test_a_wrong_scale_is_told_the_sizes_that_fit(wrong):
    with pytest.raises(RuntimeError, match="scale_a") as refusal:
        tcmm.scaled_mm(**arguments("cpu") | {"scale_a": wrong})
    assert {"1", "300", "3", "520", "5"} <= set(re.findall(r"\d+", str(refusal.value)))


@pytest.mark.gpu
def test_mistakes_raise_before_any_launch():
    good = arguments("cuda")
    changes = [*mistakes(good), ({"scale_b": torch.ones(1, 700)}, "scale_b")]
    assert gpu_kernels(lambda: assert_each_is_refused(good, changes)) == []


@pytest.mark.parametrize("name", ["a", "scale_b", "bias"])
def test_backward_raises(name):
    given = arguments("cpu") | {"bias": torch.ones(700)}
    given[name] = given[name].clone().requires_grad_()
    with pytest.raises(RuntimeError, match="not implemented"):
        tcmm.scaled_mm(**given).sum().backward()
