"""Which epilogues the backend fuses, and that values and gradients stay eager's."""

import math

import pytest
import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import torch_tcmm as tcmm
from tests.compiler.support import Rewritten, assert_like_eager, leaf

WIDTH, INNER = 64, 128


def rewritten(function, *inputs, trains=True, tolerance=0.02, **settings):
    """The products of each graph, once the function has matched eager."""
    compiled = Rewritten(function, **settings)
    with torch.set_grad_enabled(trains):
        assert_like_eager(compiled, function, *inputs, tolerance=tolerance)
    return compiled.graphs


def mlp(activation):
    return lambda x, w, b, down: F.linear(activation(F.linear(x, w, b)), down)


def mlp_inputs(dtype=torch.bfloat16):
    shapes = (4, 24, WIDTH), (INNER, WIDTH), (INNER,), (WIDTH, INNER)
    return [leaf(*shape, dtype=dtype) for shape in shapes]


def gated(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def gated_inputs(dtype=torch.bfloat16, rows=4096):
    shapes = (2, rows // 2, WIDTH), (INNER, WIDTH), (INNER, WIDTH), (WIDTH, INNER)
    return [leaf(*shape, dtype=dtype) for shape in shapes]


def spelled_out_tanh_gelu(z):
    return 0.5 * z * (1 + torch.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * torch.pow(z, 3.0))))


@pytest.mark.parametrize(
    ("activation", "name"),
    [
        (F.gelu, "gelu"),
        (lambda z: z * 0.5 * (1 + torch.erf(z / math.sqrt(2))), "gelu"),
        (lambda z: F.gelu(z, approximate="tanh"), "gelu_tanh"),
        (spelled_out_tanh_gelu, "gelu_tanh"),
        (F.silu, "silu"),
        (lambda z: z * torch.sigmoid(z), "silu"),
        (torch.nn.ReLU(inplace=True), "relu"),
    ],
)
def test_an_activation_in_any_spelling(activation, name):
    forward, backward = rewritten(mlp(activation), *mlp_inputs())
    assert forward == [f"bias {name}" + ("" if name == "relu" else " keep"), "plain"]
    assert backward == ["plain"] * 4


@pytest.mark.parametrize(
    "activation",
    [
        lambda z: z * torch.sigmoid(1.702 * z),
        lambda z: z * torch.sigmoid(1.0001 * z),
        lambda z: z * torch.sigmoid(z.clamp(max=1e9)),
        lambda z: F.silu(z.to(torch.float8_e4m3fn).to(z.dtype)),
        F.relu6,
        F.leaky_relu,
        lambda z: F.relu(z).square(),
    ],
)
def test_other_functions_stay_with_inductor(activation):
    assert rewritten(mlp(activation), *mlp_inputs(), trains=False) == [["bias", "plain"]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_inference_keeps_nothing(dtype):
    tolerance = 4 * torch.finfo(dtype).eps
    graphs = rewritten(mlp(F.gelu), *mlp_inputs(dtype), trains=False, tolerance=tolerance)
    assert graphs == [["bias gelu", "plain"]]


def test_a_bias_that_is_added_afterwards():
    def layer(x, w, b, down):
        return F.gelu(x @ w.T + b) @ down.T

    assert rewritten(layer, *mlp_inputs(), trains=False) == [["bias gelu", "plain"]]


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("up_first", [False, True])
def test_a_gate(trains, up_first):
    def reordered(x, gate, up, down):
        return F.linear(F.linear(x, up) * F.silu(F.linear(x, gate)), down)

    forward, *_ = rewritten(reordered if up_first else gated, *gated_inputs(), trains=trains)
    assert forward == ["gate silu keep" if trains else "gate silu", "plain"]


@pytest.mark.parametrize(
    "factor",
    [
        lambda x, up: F.linear(x + 1, up),
        lambda x, up: F.linear(x, up, up[:, 0]),
        lambda x, up: F.linear(x, up[:1]),
        lambda x, up: F.linear(x, up).flip(0),
        lambda x, up: tcmm.linear(x, up, kernel="tiled"),
    ],
    ids=["other input", "bias", "broadcast", "moved", "own options"],
)
def test_a_factor_that_is_no_gate(factor):
    def layer(x, gate, up, down):
        return F.linear(F.silu(F.linear(x, gate)) * factor(x, up), down)

    (forward,) = rewritten(layer, *gated_inputs(), trains=False)
    assert not any("gate" in product for product in forward)


def test_a_gate_whose_second_weight_depends_on_the_first_product():
    def layer(x, gate, up, down):
        z = F.linear(x, gate)
        return F.linear(F.silu(z) * F.linear(x, up + z.mean()), down)

    (forward,) = rewritten(layer, *gated_inputs(), trains=False)
    assert not any("gate" in product for product in forward)


def test_a_preactivation_with_other_users():
    def layer(x, w, b, down):
        z = F.linear(x, w, b)
        earlier = z.abs().amax(-1)
        return F.linear(F.gelu(z), down), earlier, z

    assert rewritten(layer, *mlp_inputs(), trains=False) == [["bias gelu keep", "plain"]]


def test_a_part_of_an_activation_with_other_users():
    def layer(x, w, b, down):
        z = F.linear(x, w, b)
        sigmoid = z.sigmoid()
        return F.linear(z * sigmoid, down), sigmoid

    assert rewritten(layer, *mlp_inputs(), trains=False) == [["bias", "plain"]]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_residual(dtype, dynamic):
    x, w, b, _ = mlp_inputs()
    residual = leaf(4, 24, INNER, dtype=dtype)
    forward, _ = rewritten(
        lambda x, w, b, r: r + F.linear(x, w, b), x, w, b, residual, dynamic=dynamic
    )
    assert forward == ["bias residual wide" if dtype == torch.float32 else "bias residual"]


@pytest.mark.parametrize(
    "add",
    [
        lambda z, r: z + r[0],
        lambda z, r: torch.add(z, r, alpha=2),
        lambda z, r: z + z,
        lambda z, r: r.transpose(0, 1).contiguous().transpose(0, 1) + z,
        lambda z, r: z + r.double(),
        lambda z, r: (z + r, z),
    ],
    ids=["broadcast", "scaled", "itself", "permuted", "float64", "other user"],
)
def test_a_sum_that_is_no_residual(add):
    x, w, b, _ = mlp_inputs()
    inputs = x, w, b, leaf(4, 24, INNER)
    assert rewritten(lambda x, w, b, r: add(F.linear(x, w, b), r), *inputs, trains=False) == [
        ["bias"]
    ]


def test_autocast_writes_gradients_in_the_parameters_dtype():
    layer = torch.autocast("cpu", torch.bfloat16)(mlp(F.gelu))
    forward, backward = rewritten(layer, *mlp_inputs(torch.float32))
    assert forward == ["bias gelu keep", "plain"]
    assert sorted(backward) == ["plain", "wide", "wide", "wide"]


def test_a_cast_that_inductor_does_for_free_stays_with_it():
    x, w, *_ = mlp_inputs()
    assert rewritten(lambda x, w: F.linear(x, w).float().softmax(-1), x, w, trains=False) == [
        ["plain"]
    ]


def test_batches_and_coefficients():
    def products(c, a):
        return torch.baddbmm(c, a, a.mT, beta=0.5, alpha=2).relu(), torch.bmm(a, a.mT).relu()

    # In float32 both forms get the same kernel, so the costs cannot turn the fusion down.
    inputs = leaf(3, 1, 32, dtype=torch.float32), leaf(3, 32, 64, dtype=torch.float32)
    assert rewritten(products, *inputs)[0] == ["bias", "relu"]


def test_checkpointing():
    def layer(*inputs):
        return checkpoint(mlp(F.gelu), *inputs, use_reentrant=False)

    forward, backward = rewritten(layer, *mlp_inputs())
    assert forward == ["bias gelu", "plain"]
    assert len(backward) == 5
    assert "aten" not in backward


def test_dynamic_shapes_compile_once():
    compiled = Rewritten(gated, dynamic=True)
    for rows in (4096, 10, 130):
        assert_like_eager(compiled, gated, *gated_inputs(rows=rows))
    forward, _ = compiled.graphs
    assert forward == ["gate silu keep", "plain"]


def test_a_size_that_depends_on_the_data():
    def routed(x, *weights):
        return mlp(F.gelu)(x[x[..., 0] > 0], *weights)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert rewritten(routed, *mlp_inputs())[0] == ["bias gelu keep", "plain"]


def test_a_converted_models_layers_are_fused():
    model = torch.nn.Sequential(torch.nn.Linear(WIDTH, INNER), torch.nn.SiLU()).bfloat16()
    assert rewritten(tcmm.convert(model), leaf(96, WIDTH), trains=False) == [["bias silu"]]


@pytest.mark.parametrize("gpu", [None, "A100"])
def test_the_cpu_and_untimed_cards_keep_pytorchs_products(gpu):
    assert rewritten(mlp(F.gelu), *mlp_inputs(), gpu=gpu) == [["aten"] * 2, ["aten"] * 4]


def test_an_option_that_needs_tcmm_gets_it_on_any_card():
    graphs = rewritten(mlp(F.gelu), *mlp_inputs(), gpu="A100", batch_invariant=True)
    assert graphs == [["bias gelu keep", "plain"], ["plain"] * 4]


@pytest.mark.parametrize("dtype", [torch.int64, torch.complex64], ids=str)
def test_other_dtypes_are_left_alone(dtype):
    a = torch.ones(8, 8, dtype=dtype)
    compiled = Rewritten(lambda a: a @ a)
    assert torch.equal(compiled(a), a @ a)
    assert compiled.graphs == [["aten"]]


def test_emulated_precision_casts_rule_out_fusions():
    with torch._inductor.config.patch(emulate_precision_casts=True):
        assert rewritten(mlp(F.gelu), *mlp_inputs(), trains=False) == [["bias", "plain"]]
