"""`record` and `compare`. No test reads a time, beyond that there is one."""

import threading

import pytest
import torch
from torch.nn import functional

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import is_timed_card
from tests.support.tensors import normal, small_integers


def test_cpu_products_are_not_recorded():
    with torch_tcmm.record() as products:
        torch_tcmm.matmul(torch.eye(3), torch.eye(3) @ torch.eye(3))
    assert list(products) == []
    assert str(products) == str(products.compare()) == "No CUDA product ran."
    assert products.compare().gain is None


@pytest.mark.gpu
def test_it_counts_and_describes_each_distinct_product():
    if not is_timed_card():
        pytest.skip("on this GPU and build an override leaves the layer to PyTorch")
    x, weight = normal(200, 512, dtype=torch.bfloat16), normal(768, 512, dtype=torch.bfloat16)
    bias, small = weight[:, 0].clone(), normal(8, 8, dtype=torch.float64)
    with torch_tcmm.record() as products:
        x[:5] @ weight.T
        with torch_tcmm.override():
            for _ in range(3):
                functional.linear(x, weight, bias)
            x.double()[:64] @ weight.double().T
        assert len(products) == 3
        torch_tcmm.linear(x, weight, bias, activation="gelu")
    small @ small

    layer, fused, double, stock = products
    assert (layer.count, layer.operator, layer.layout) == (3, "aten::addmm", "NT")
    assert (layer.shapes, layer.epilogue) == (((200, 512), (512, 768)), ("bias",))
    assert layer.plan == torch_tcmm.explain(x, weight.T, bias=bias)
    assert (fused.operator, fused.epilogue) == ("tcmm", ("bias", "gelu"))
    assert fused.plan == torch_tcmm.explain(x, weight.T, bias=bias, activation="gelu")
    assert (double.kernel, stock.kernel) == ("PyTorch", "PyTorch")
    assert "float64" in double.reason
    assert stock.reason == "no override is active"
    for words in ("200x512 @ 512x768", layer.kernel, layer.reason, "4 of 6 calls ran on tcmm"):
        assert words in str(products)


@pytest.mark.gpu
def test_it_sees_backward_and_other_threads_and_nests():
    a = normal(64, 64).requires_grad_()
    with torch_tcmm.record() as outer, torch_tcmm.override():
        thread = threading.Thread(target=torch.mm, args=(a, a))
        thread.start()
        thread.join()
        with torch_tcmm.record() as inner:
            (a @ a).sum().backward()
    assert [sum(product.count for product in each) for each in (outer, inner)] == [4, 3]


@pytest.mark.gpu
def test_it_changes_no_bits():
    x, weight = normal(2, 4, 64, 256, dtype=torch.bfloat16)

    def layer():
        return functional.linear(x.transpose(0, 1), weight[0], weight[1, :, 0])

    expected = layer()
    with torch_tcmm.record():
        assert torch.equal(layer(), expected)


def one_of_each_call():
    a, b, c = normal(3, 96, 96, dtype=torch.bfloat16)
    batch, wide, complex_a = normal(4, 96, 96, dtype=torch.bfloat16), c.float(), normal(9).cfloat()
    for out in ({}, {"out": torch.empty_like(c)}):
        torch.mm(a, b.T, **out)
        torch.addmm(c, a, b, alpha=3, beta=0, **out)
        torch.addbmm(c, batch, batch, **out)
        torch._addmm_activation(c[0], a, b, use_gelu=True, **out)
    torch.addmm(c, a, b, out=c)
    torch.mm(a, b, out_dtype=torch.float32)
    torch.baddbmm(c, batch, batch, out_dtype=torch.float32)
    functional.linear(batch, a, b[0], out=torch.empty_like(batch))
    c.addmm_(a[:, 1:], b[1:], beta=0.5)
    torch.addmv(c[0], a, b[:, 0])
    torch.dot(a[0], b[:, 0])
    torch.vdot(complex_a, complex_a)
    torch_tcmm.matmul(batch, a.expand(2, 1, 96, 96), out_dtype=torch.float32)
    torch_tcmm.matmul(a[0], b, kernel="tiled")
    torch_tcmm.matmul(wide, wide, precision="fp16x3", batch_invariant=True)
    torch_tcmm.addmm(c, batch, b, alpha=2, beta=3)
    torch_tcmm.addmm_(wide, a, b)
    torch_tcmm.linear(batch, a, b[0], batch, activation="silu")
    torch_tcmm.gated_linear(a.clone().requires_grad_(), b, c)


@pytest.mark.gpu
@pytest.mark.parametrize("overriding", [False, True])
def test_every_kind_of_call_can_be_timed(overriding, capsys):
    with torch_tcmm.record() as products:
        if overriding:
            with torch_tcmm.override():
                one_of_each_call()
        else:
            one_of_each_call()
        random_state, counts = torch.cuda.get_rng_state(), [product.count for product in products]
        comparison = products.compare()
    assert [(t.product, t.obstacle) for t in comparison.timings if t.gain is None] == []
    assert len(comparison.timings) == len(products)
    assert sum(counts) == 23
    assert comparison.gain == comparison.pytorch / comparison.tcmm
    assert f"Gain: {comparison.gain:.2f}x" in str(comparison)
    assert "timing" in capsys.readouterr().err
    assert [product.count for product in products] == counts
    assert torch.equal(torch.cuda.get_rng_state(), random_state)


@pytest.mark.gpu
def test_what_cannot_be_timed_says_why_and_spoils_nothing_else():
    integers, floats = small_integers(32, 32, dtype=torch.int8), normal(32, 32)
    with torch_tcmm.record() as products, torch_tcmm.override():
        integers @ integers
        torch._weight_int8pack_mm(floats, integers, floats[0])
        floats[:0] @ floats
        floats @ floats
    with torch.inference_mode(), torch.autocast(DEVICE):
        comparison = products.compare(progress=False)
    assert [timing.gain is None for timing in comparison.timings] == [False, True, True, True]
    for words in ("not implemented for 'Char'", "no kernel for _weight", "an operand is empty"):
        assert words in str(comparison)


@pytest.mark.gpu
def test_a_product_is_timed_under_the_tf32_setting_that_it_ran_with():
    a, settings = normal(256, 256), torch.backends.cuda.matmul
    before, settings.fp32_precision = settings.fp32_precision, "tf32"
    try:
        with torch_tcmm.record() as products, torch_tcmm.override():
            a @ a
    finally:
        settings.fp32_precision = before
    assert products.compare(progress=False).gain is not None
    assert settings.fp32_precision == before
