"""Which layers that share an input run as one product."""

import pytest
import torch
from torch.nn import functional as F

from tests.compiler.support import FOR_AN_H100, assert_like_eager, leaf, primitives_called
from tests.compiler.test_products import rewritten

WIDTH = 256


def attention(x, weights, biases=(None,) * 3):
    q, k, v = (
        F.linear(x, weight, bias).unflatten(-1, (-1, 64)).transpose(1, 2)
        for weight, bias in zip(weights, biases, strict=True)
    )
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)


def inputs(widths=(256, 128, 128), device="cpu"):
    return leaf(2, 5, WIDTH, device=device), [leaf(n, WIDTH, device=device) / 16 for n in widths]


def products_of(function, *tensors, **settings):
    (forward,) = rewritten(function, *tensors, trains=False, **settings)
    return forward


def test_q_k_and_v():
    assert products_of(attention, *inputs()) == ["3 joined"]


def test_biases():
    x, weights = inputs()
    assert products_of(attention, x, weights, [leaf(len(w)) for w in weights]) == ["3 joined bias"]


def test_a_layer_that_alone_has_a_bias_stays_apart():
    assert products_of(attention, *inputs(), [leaf(256), None, None]) == ["bias", "2 joined"]


def test_more_layers_than_one_launch_takes():
    def layers(x, weights):
        return torch.stack([F.linear(x, weight).sin() for weight in weights])

    assert products_of(layers, *inputs([128] * 5)) == ["3 joined", "2 joined"]


@pytest.mark.parametrize(
    "layers",
    [
        lambda x, w: F.linear(x, w[0]).sin() * F.linear(x + 1, w[1]).sin(),
        lambda x, w: (F.linear(x, w[0]), F.linear(x, w[1]).sin()),
        lambda x, w: F.linear(x, w[1] * F.linear(x, w[0]).mean()).sin(),
        lambda x, w: F.linear(x, w[0][:72]).sum() * F.linear(x, w[1]).sin(),
        lambda x, w: F.linear(x, w[0]).as_strided([9], [150]).sum() * F.linear(x, w[1]).sin(),
    ],
    ids=["other input", "returned", "dependent", "odd width", "as_strided"],
)
def test_layers_that_stay_apart(layers):
    assert products_of(layers, *inputs([128, 128])) == ["plain", "plain"]


@pytest.mark.slow
def test_with_inductors_kernels_and_dynamic_shapes(device):
    fast = torch.compile(attention, backend="tcmm", options=FOR_AN_H100, dynamic=True)
    x, weights = inputs(device=device)
    weights = [torch.nn.Parameter(weight.detach()) for weight in weights]
    with torch.no_grad():
        assert_like_eager(fast, attention, x, weights)
        assert_like_eager(fast, attention, leaf(3, 70, WIDTH, device=device), weights)
        assert primitives_called(lambda: fast(x, weights)) == {"joined_product": 1}
