"""Which backward passes of activations and gates the backend moves into a product."""

import pytest
import torch
from torch.nn import functional as F

from tests.compiler.support import (
    FOR_AN_H100,
    Rewritten,
    assert_like_eager,
    leaf,
    primitives_called,
)
from tests.compiler.test_products import gated, gated_inputs, mlp, mlp_inputs, spelled_out_tanh_gelu
from tests.support.paths import family_refusal
from torch_tcmm._library import ops

# At these small sizes the planner would choose a separate pass.
SLOPING = "wgmma_sloping_128x128"


def slopes_of(function, *inputs, **settings):
    compiled = Rewritten(function, kernel=SLOPING, **settings)
    assert_like_eager(compiled, function, *inputs)
    return [product for graph in compiled.graphs for product in graph if "slope" in product]


@pytest.mark.parametrize(
    ("activation", "name"),
    [
        (F.gelu, "gelu"),
        (torch.nn.GELU("tanh"), "gelu_tanh"),
        (spelled_out_tanh_gelu, "gelu_tanh"),
        (F.silu, "silu"),
        (lambda z: z * z.sigmoid(), "silu"),
    ],
)
def test_an_activations_slope_and_its_bias_gradient(activation, name):
    assert slopes_of(mlp(activation), *mlp_inputs()) == [f"{name} slope sums"]


def test_a_frozen_bias_needs_no_sums():
    x, w, b, down = mlp_inputs()
    assert slopes_of(mlp(F.gelu), x, w, b.detach(), down) == ["gelu slope"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_gate(dynamic):
    assert slopes_of(gated, *gated_inputs(), dynamic=dynamic) == ["silu slope gate"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_autocast(dynamic):
    layer = torch.autocast("cpu", torch.bfloat16)(mlp(F.gelu))
    assert slopes_of(layer, *mlp_inputs(torch.float32), dynamic=dynamic) == ["gelu slope sums"]


@pytest.mark.parametrize(
    "activation",
    [
        lambda z: z * torch.sigmoid(1.702 * z),
        lambda z: 2 * F.gelu(z),
        lambda z: F.gelu(z) + z,
        torch.tanh,
    ],
)
def test_other_slopes_stay_with_inductor(activation):
    assert slopes_of(mlp(activation), *mlp_inputs()) == []


def test_a_gradient_with_another_user():
    def layer(x, w, b, down, other):
        return F.linear(F.gelu(F.linear(x, w, b)) + other, down)

    assert slopes_of(layer, *mlp_inputs(), leaf(4, 24, 128)) == []


def test_a_sum_in_float32_as_autocast_on_a_gpu_writes_it():
    def backward(grad, weight, z):
        z_grad = torch.ops.aten.gelu_backward(grad @ weight, z)
        return z_grad, z_grad.sum(0, keepdim=True, dtype=torch.float32)

    inputs = (leaf(*shape).detach() for shape in ((32, 16), (16, 64), (32, 64)))
    assert slopes_of(backward, *inputs) == ["gelu slope sums"]


def test_a_sum_over_some_rows_is_no_bias_gradient():
    def backward(grad, weight, z):
        z_grad = torch.ops.aten.gelu_backward((grad @ weight).view(4, 8, 64), z)
        return z_grad.sum(1), z_grad.view(-1, 32).sum(0)

    inputs = (leaf(*shape).detach() for shape in ((32, 16), (16, 64), (4, 8, 64)))
    assert slopes_of(backward, *inputs) == ["gelu slope"]


@pytest.mark.slow
def test_with_inductors_kernels(device):
    if device == "cuda" and (refusal := family_refusal(SLOPING)):
        pytest.skip(refusal)

    def layers(x, w, b, down, gate, up):
        return gated(mlp(F.gelu)(x, w, b, down), gate, up, down)

    inputs = [t.detach().to(device).requires_grad_() for t in mlp_inputs() + gated_inputs()[1:3]]
    fast = torch.compile(layers, backend="tcmm", options=FOR_AN_H100 | {"tcmm.kernel": SLOPING})
    assert_like_eager(fast, layers, *inputs, tolerance=0.03)
    assert primitives_called(lambda: fast(*inputs).sum().backward())["slope_product"] == 2


@pytest.mark.parametrize(
    ("rows", "inner", "dtype", "gpu", "fuses"),
    [
        (16384, 3072, torch.bfloat16, "H100", True),
        (16384, 3076, torch.bfloat16, "H100", False),
        (16384, 3072, torch.float32, "H100", False),
        (16384, 3072, torch.bfloat16, "A100", False),
        (8, 256, torch.bfloat16, "H100", False),
        (0, 3072, torch.bfloat16, "H100", False),
    ],
)
def test_the_planner_fuses_large_aligned_halves_on_hopper(rows, inner, dtype, gpu, fuses):
    a, b = (torch.empty(s, dtype=dtype, device="meta") for s in ((rows, 2048), (2048, inner)))
    assert ops._fuses_slope(a, b, gated=False, gpu=gpu) == fuses
