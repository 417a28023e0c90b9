"""The layers of torch_tcmm.nn, on the CPU."""

import copy
import io
import pickle

import pytest
import torch
from torch.testing import assert_close

from tests.support.reference import ACTIVATIONS
from tests.support.tracing import tcmm_calls
from torch_tcmm.nn import GatedLinear, Linear


class Doubled(torch.nn.Module):
    """The smallest adapter. Like PEFT's, it still shows the weight of the layer that it wraps."""

    def __init__(self, base):
        super().__init__()
        self.base = base
        self.weight = base.weight

    def forward(self, x):
        return 2 * self.base(x)


def reloaded_script(module):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(module), file)
    file.seek(0)
    return torch.jit.load(file)


def gated_by_pytorch(layer, x, up_factor=1):
    gate = ACTIVATIONS[layer.activation](x @ layer.gate_proj.weight.T)
    return gate * (x @ layer.up_proj.weight.T) * up_factor


@pytest.mark.parametrize("bias", [True, False])
def test_checkpoints_load_to_and_from_torch_linear(bias):
    theirs, ours, x = torch.nn.Linear(5, 3, bias), Linear(5, 3, bias), torch.randn(2, 4, 5)
    assert isinstance(ours, torch.nn.Linear)
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(x), theirs(x))
    ours.reset_parameters()
    theirs.load_state_dict(ours.state_dict())
    assert_close(ours(x), theirs(x))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_linear_applies_activation_then_residual(activation):
    layer, x, residual = Linear(5, 3, activation=activation), torch.randn(4, 5), torch.randn(4, 3)
    expected = ACTIVATIONS[activation](x @ layer.weight.T + layer.bias) + residual
    assert_close(layer(x, residual), expected)
    assert f"activation='{activation}'" in repr(layer)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gated_linear_is_the_same_fused_and_adapted(activation):
    layer, x = GatedLinear(5, 3, activation=activation), torch.randn(4, 5)
    assert list(layer.state_dict()) == ["gate_proj.weight", "up_proj.weight"]
    for up_factor in (1, 2):
        assert_close(layer(x), gated_by_pytorch(layer, x, up_factor))
        layer.up_proj = Doubled(layer.up_proj)


def test_gated_linear_refuses_an_unknown_activation_fused_and_adapted():
    layer = GatedLinear(5, 3)
    layer.activation = "swish"
    for _ in range(2):
        with pytest.raises(RuntimeError, match="swish"):
            layer(torch.randn(4, 5))
        layer.up_proj = Doubled(layer.up_proj)


def test_gated_linear_is_one_operator_until_a_projection_is_hooked():
    layer, x = GatedLinear(5, 3), torch.randn(4, 5)
    assert tcmm_calls(lambda: layer(x)) == {"gated_linear": 1}
    with layer.up_proj.register_forward_hook(lambda _layer, _inputs, output: 2 * output):
        assert tcmm_calls(lambda: layer(x)) == {"linear": 2}
        assert_close(layer(x), gated_by_pytorch(layer, x, up_factor=2))
    assert tcmm_calls(lambda: layer(x)) == {"gated_linear": 1}


@pytest.mark.parametrize("layer_class", [Linear, GatedLinear])
@pytest.mark.parametrize(
    "options",
    [{}, {"out_dtype": torch.float32, "kernel": "wmma", "batch_invariant": True}],
    ids=["default", "options"],
)
def test_layers_copy_compile_and_export(layer_class, options):
    layer = layer_class(5, 3, dtype=torch.bfloat16, activation="gelu", **options)
    x = torch.randn(4, 5, dtype=torch.bfloat16)
    expected = layer(x)
    assert expected.dtype == options.get("out_dtype", torch.bfloat16)
    for other in (
        copy.deepcopy(layer),
        pickle.loads(pickle.dumps(layer)),
        torch.compile(layer, fullgraph=True, backend="aot_eager"),
        torch.export.export(layer, (x,)).module(),
    ):
        assert_close(other(x), expected)


@pytest.mark.torchscript
@pytest.mark.parametrize("options", [{}, {"out_dtype": torch.float32, "batch_invariant": True}])
def test_layers_script_save_and_load(options):
    options = {"dtype": torch.bfloat16, "activation": "gelu", **options}
    linear, gated, adapted = (cls(5, 3, **options) for cls in (Linear, GatedLinear, GatedLinear))
    adapted.up_proj = Doubled(adapted.up_proj)
    x = torch.randn(4, 5, dtype=torch.bfloat16)
    for layer in (linear, gated, adapted):
        loaded = reloaded_script(torch.nn.Sequential(layer))
        assert_close(loaded(x), layer(x))
        assert ("tcmm::gated_linear" in str(loaded.inlined_graph)) == (layer is gated)


@pytest.mark.parametrize("layer_class", [Linear, GatedLinear])
@pytest.mark.parametrize("option", ["activation", "precision", "kernel"])
def test_a_misspelt_option_is_refused_by_the_constructor(layer_class, option):
    with pytest.raises(RuntimeError, match="misspelt"):
        layer_class(5, 3, **{option: "misspelt"})


@pytest.mark.parametrize("layer_class", [Linear, GatedLinear])
def test_layers_build_and_run_on_the_meta_device(layer_class):
    with torch.device("meta"):
        output = layer_class(5, 3)(torch.empty(4, 5))
    assert output.is_meta
    assert output.shape == (4, 3)
