"""Products that an override or a converted layer leaves to PyTorch."""

import copy
from contextlib import contextmanager

import pytest
import torch
from torch.nn import functional

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import COMPLEX, is_timed_card
from tests.support.reference import expect_equal
from tests.support.tensors import normal
from tests.support.tracing import gpu_kernels

pytestmark = pytest.mark.gpu

ON_CUBLAS = pytest.mark.parametrize("dtype", [torch.float64, *COMPLEX], ids=str)


def randn(*shape, dtype):
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def kernels_of(products):
    return {product.kernel for product in products}


@contextmanager
def expecting_pytorch(reason):
    with torch_tcmm.record() as products:
        yield
    assert kernels_of(products) == {"PyTorch"}
    assert all(reason in product.reason for product in products), products


@ON_CUBLAS
def test_an_override_launches_pytorchs_kernels_and_no_others(dtype):
    x, weight, c = (randn(*shape, dtype=dtype) for shape in ((300, 64), (200, 64), (300, 200)))
    left, right = randn(6, 1, 96, 96, dtype=dtype), randn(1, 5, 96, 96, dtype=dtype)

    def calls():
        return [
            functional.linear(x, weight, c[0]),
            functional.linear(x.view(3, 100, 64), weight, c[0]),
            torch.addmm(c, x, weight.mH, beta=2, alpha=3),
            c.clone().addmm_(x, weight.T),
            torch.mm(x, weight.T, out=x.new_empty(0)),
            torch.addbmm(c[:96, :96], left[:5, 0], right[0]),
            left @ right,
        ]

    expected, kernels = calls(), gpu_kernels(calls)
    with torch_tcmm.override():
        for _ in range(2):  # The second time, the calls are remembered.
            with expecting_pytorch("cuBLAS"):
                assert all(map(torch.equal, calls(), expected))
        assert gpu_kernels(calls) == kernels


@ON_CUBLAS
@pytest.mark.parametrize("shape", [(300, 64), (3, 100, 64)])
def test_a_converted_layer_gives_the_stock_layers_results(dtype, shape):
    stock = torch.nn.Linear(64, 200, dtype=dtype, device=DEVICE)
    converted = torch_tcmm.convert(copy.deepcopy(stock))
    x, grad = randn(*shape, dtype=dtype).requires_grad_(), randn(*shape[:-1], 200, dtype=dtype)

    def step(layer):
        output = layer(x)
        return output, *torch.autograd.grad(output, (x, *layer.parameters()), grad)

    expected = step(stock)
    with expecting_pytorch("cuBLAS"):
        got = step(converted)
    assert torch.equal(got[0], expected[0])
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)
    assert gpu_kernels(lambda: converted(x)) == gpu_kernels(lambda: stock(x))


def test_per_sample_gradients_pass_through_pytorch():
    stock = torch.nn.Linear(200, 200, bias=False, dtype=torch.float64, device=DEVICE)
    samples = randn(3, 300, 200, dtype=torch.float64)

    def gradients(layer):
        return torch.func.vmap(torch.func.grad(lambda x: layer(x).square().sum()))(samples)

    with expecting_pytorch("cuBLAS"):
        got = gradients(torch_tcmm.convert(copy.deepcopy(stock)))
    torch.testing.assert_close(got, gradients(stock))


def test_a_direct_call_on_cublas_takes_no_pass_for_its_bias():
    shapes = ((3, 100, 64), (200, 64), (200,))
    operands = [randn(*shape, dtype=torch.float64) for shape in shapes]
    assert torch.equal(torch_tcmm.linear(*operands), functional.linear(*operands))
    assert not any("tcmm" in name for name in gpu_kernels(lambda: torch_tcmm.linear(*operands)))


def test_a_remembered_call_still_obeys_the_options():
    a = normal(200, 200, dtype=torch.float64)
    with torch_tcmm.override():
        a @ a
        for options in ({"batch_invariant": True}, {"kernel": "tiled"}):
            with torch_tcmm.override(**options), torch_tcmm.record() as products:
                a @ a
            (kernel,) = kernels_of(products)
            assert kernel.startswith(("tiled", "stream", "tiny"))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_a_plain_product_is_pytorchs_only_on_an_untimed_card(dtype):
    stock = torch.nn.Linear(512, 768, dtype=dtype, device=DEVICE)
    layer, x = torch_tcmm.convert(copy.deepcopy(stock)), normal(256, 512, dtype=dtype)
    expected, grad = stock(x), normal(256, 768, dtype=dtype)
    with torch_tcmm.record() as products:
        got = layer(x)
        got.backward(grad)
        with torch_tcmm.override():
            stock(x).backward(grad)
    assert [product.plan is not None for product in products] == 4 * [is_timed_card()]
    if not is_timed_card():
        expect_equal(got, expected)
        assert all("not timed on this GPU" in product.reason for product in products)

    with torch_tcmm.record() as products, torch_tcmm.override():
        torch_tcmm.linear(x, stock.weight)
        x.half()[:, 1:] @ stock.weight.half()[:, 1:].T
        with torch_tcmm.override(batch_invariant=True):
            stock(x)
            layer(x)
    assert "PyTorch" not in kernels_of(products)
