"""`experts_implementation="tcmm"`, and how convert sets it."""

import copy
import pickle
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import torch_tcmm as tcmm
from tests.compiler.support import Rewritten, assert_near, outputs_and_gradients, primitives_called
from tests.experts.models import MODELS, VOCABULARY, build
from tests.experts.support import FEW, moved, routing
from tests.integration.processes import run_python
from tests.support.graphs import captured

transformers = pytest.importorskip("transformers", minversion="5.17")
from transformers.activations import ACT2FN  # noqa: E402
from transformers.integrations import moe  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore:tcmm. convert left"),  # Of the routers
    pytest.mark.usefixtures("fresh_compiler"),
]


@pytest.fixture
def tokens():
    return torch.randint(VOCABULARY, (3, 7))


def logits_and_gradients(model, tokens):
    output = model(tokens, labels=tokens)
    return [output.logits, *torch.autograd.grad(output.loss, list(model.parameters()))]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_follows_its_eager_form(name, tokens, device):
    eager, ours = (build(name, implementation).to(device) for implementation in ("eager", "tcmm"))
    tokens = tokens.to(device)
    assert_near(logits_and_gradients(ours, tokens), logits_and_gradients(eager, tokens), 1e-4)
    called = primitives_called(lambda: ours(tokens))
    assert (called["route"], called["expert_gate"]) == (2, 0 if name == "gpt_oss" else 2)


def layer_of(activation="silu", gate=None, has_norm=False, **flags):
    """An expert layer of any kind that transformers allows, with the implementation "tcmm"."""

    @moe.use_experts_implementation(**flags)
    class Experts(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.num_experts, self.act_fn = len(FEW), ACT2FN[activation]
            up = ("gate_up_proj", 32, 24) if flags.get("has_gate", True) else ("up_proj", 16, 24)
            for name, rows, columns in (up, ("down_proj", 24, 16)):
                shape = (columns, rows) if flags.get("is_transposed") else (rows, columns)
                setattr(self, name, nn.Parameter(torch.randn(len(FEW), *shape) / 4))
                setattr(self, f"{name}_bias", nn.Parameter(torch.randn(len(FEW), rows)))
            self.scales = nn.Parameter(torch.randn(len(FEW), 24))

        def _apply_post_expert_norm(self, rows, experts):
            return nn.functional.rms_norm(rows, [24], eps=0.01) * self.scales[experts]

    if gate:
        Experts._apply_gate = gate
    if has_norm and "has_post_expert_norm" not in moe.use_experts_implementation.__kwdefaults__:
        pytest.skip("this transformers has no norm after an expert")
    layer = Experts(SimpleNamespace(_experts_implementation="tcmm"))
    layer._is_expert_parallel = True  # Makes transformers' own forms skip an index too
    if has_norm:
        layer.has_post_expert_norm = True
    return layer


def interleaved_gate(self, z):
    return z[:, ::2].sigmoid() * z[:, 1::2]


FUSED = {
    "transposed": {"is_transposed": True},
    **{name: {"activation": name} for name in ("silu", "swish", "relu", "gelu", "gelu_new")},
    "gelu_tanh": {"activation": "gelu_pytorch_tanh"},
}
UNFUSED = {
    "bias": {"has_bias": True},
    "no_gate": {"has_gate": False, "has_bias": True},
    "norm": {"has_norm": True},
    "other_activation": {"activation": "relu2"},
    "own_gate": {"gate": interleaved_gate},
    "like_gpt_oss": {
        "gate": interleaved_gate,
        "is_concatenated": False,
        "is_transposed": True,
        "has_bias": True,
    },
}
KINDS = FUSED | UNFUSED


def layer_inputs(device="cpu", dtype=torch.float32):
    index = routing(FEW, 2, skipped=3)
    weight = torch.rand(index.shape) * (index < len(FEW))
    return moved((torch.randn(len(index), 24), index, weight), device, dtype)


def assert_like_transformers(function, layer, inputs, tolerance):
    """Against its plainest form, in float64 on the CPU."""
    exact = copy.deepcopy(layer).to("cpu", torch.float64)
    x, index, weight = moved(inputs, "cpu", torch.float64)

    def batched(x, index, weight):
        return moe.batched_mm_experts_forward(exact, x, index, weight * (index < len(FEW)))

    expected = outputs_and_gradients(batched, (x, index, weight), exact.parameters())
    results = outputs_and_gradients(function, inputs, layer.parameters())
    assert results[0].dtype == inputs[0].dtype
    assert_near([result.to("cpu", torch.float64) for result in results], expected, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_layer(kind, device):
    layer, inputs = layer_of(**KINDS[kind]).to(device), layer_inputs(device)
    assert_like_transformers(layer, layer, inputs, 1e-5)
    assert primitives_called(lambda: layer(*inputs))["expert_gate"] == (kind in FUSED)


@pytest.mark.parametrize("kind", ["silu", "like_gpt_oss"])
def test_mixed_dtypes(kind, device):
    layer = layer_of(**KINDS[kind]).to(device)
    wide = layer_inputs(device)
    narrow = moved(wide, device, torch.bfloat16)
    for inputs in (wide, narrow):
        assert_like_transformers(torch.autocast(device, torch.bfloat16)(layer), layer, inputs, 0.03)
    assert_like_transformers(layer, layer, narrow, 0.03)
    layer.bfloat16()
    for inputs in (wide, narrow, [*narrow[:2], wide[2]]):
        assert_like_transformers(layer, layer, inputs, 0.03)


@pytest.mark.parametrize("kind", ["transposed", "like_gpt_oss", "norm"])
def test_a_layer_compiles_whole_and_once(kind):
    layer = layer_of(**KINDS[kind])
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    for stance in ("default", "fail_on_recompile"):
        with torch.compiler.set_stance(stance):
            assert_like_transformers(compiled, layer, layer_inputs(), 1e-5)


def test_a_compiled_layer_sees_later_options():
    layer, graphs = layer_of(), []
    compiled = torch.compile(layer, backend=lambda graph, _: graphs.append(graph) or graph)
    compiled(*layer_inputs())
    tcmm.convert(layer, batch_invariant=True)
    compiled(*layer_inputs())
    assert ["batch_invariant = True" in graph.code for graph in graphs] == [False, True]
    assert all("tcmm.experts" in graph.code for graph in graphs)


def test_the_backend_takes_transformers_own_grouped_products():
    layer = layer_of().bfloat16()
    layer.config._experts_implementation = "grouped_mm"
    compiled = Rewritten(layer)
    assert_like_transformers(compiled, layer, layer_inputs(dtype=torch.bfloat16), 0.03)
    assert compiled.graphs == [["grouped"] * 2, ["grouped"] * 4]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["silu", "like_gpt_oss", "norm"])
def test_a_layer_never_waits_for_the_gpu(kind):
    """A capture would fail if it did."""
    layer = layer_of(**KINDS[kind]).to("cuda", torch.bfloat16)
    x, index, weight = layer_inputs("cuda", torch.bfloat16)
    with torch.no_grad():
        layer(x, index, weight)
        graph, result = captured(lambda: layer(x, index, weight))
        index.random_(len(FEW))
        graph.replay()
        assert torch.equal(result, layer(x, index, weight))


def test_lora_on_the_experts_weights(tokens):
    peft = pytest.importorskip("peft")

    def adapted(implementation):
        targets = ["experts.gate_up_proj", "experts.down_proj"]
        config = peft.LoraConfig(r=2, target_parameters=targets, init_lora_weights=False)
        model = peft.get_peft_model(build("qwen3_moe", implementation), config)
        return outputs_and_gradients(lambda: model(tokens).logits, (), model.parameters())

    assert_near(adapted("tcmm"), adapted("eager"), 1e-4)


class OwnOperators(torch.Tensor):
    """Stands for a quantized weight."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        assert "tcmm" not in str(function)
        return super().__torch_function__(function, types, args, kwargs)


def test_a_weight_that_does_not_know_tcmm_stays_with_transformers():
    layer, inputs = layer_of(), layer_inputs()
    expected = layer(*inputs)
    layer.down_proj = nn.Parameter(layer.down_proj.detach().as_subclass(OwnOperators))
    assert_close(layer(*inputs).as_subclass(torch.Tensor), expected)
    with tcmm.override(batch_invariant=True), pytest.raises(RuntimeError, match="quantized"):
        layer(*inputs)


class Options(TorchDispatchMode):
    """Collects the `batch_invariant` and `kernel` of each grouped product."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket.__name__ in ("_expert_gate", "_grouped_product"):
            self.seen.add((kwargs.get("batch_invariant"), kwargs.get("kernel_name")))
        return function(*args, **kwargs or {})


def options_seen(model, tokens):
    with Options() as options:
        model(tokens).logits.sum().backward()
    return options.seen


@pytest.mark.parametrize("name", ["mixtral", "gpt_oss"])
def test_convert_and_revert(name, tokens):
    model = build(name)
    attributes = [set(vars(module)) for module in model.modules()]
    expected = model(tokens).logits
    tcmm.convert(model, batch_invariant=True)
    assert model.config._experts_implementation == "tcmm"
    assert_close(model(tokens).logits, expected, rtol=1e-4, atol=1e-4)
    assert options_seen(model, tokens) == {(True, None)}
    assert (True, "tiled") in options_seen(tcmm.convert(model, kernel="tiled"), tokens)

    tcmm.revert(model)
    assert model.config._experts_implementation == "eager"
    assert [set(vars(module)) for module in model.modules()] == attributes


def test_revert_keeps_the_programs_own_choice():
    model = tcmm.convert(build("mixtral", "tcmm"))
    assert tcmm.revert(model).config._experts_implementation == "tcmm"
    model = tcmm.convert(build("mixtral"))
    model.set_experts_implementation("batched_mm")
    assert tcmm.revert(model).config._experts_implementation == "batched_mm"


def test_convert_leaves_experts_that_share_a_configuration_with_fp8_ones():
    class OtherTable(moe.ExpertsInterface):
        _global_mapping = {}  # noqa: RUF012

    @moe.use_experts_implementation(experts_interface=OtherTable())
    class Packed(nn.Module):
        def __init__(self, config):
            super().__init__()

    model = build("mixtral")
    model.model.layers[1].mlp.experts = Packed(model.config)
    with pytest.warns(UserWarning, match="layers.0.mlp.experts.gate_up_proj"):
        tcmm.convert(model)
    assert model.config._experts_implementation == "eager"


def test_a_converted_model_can_be_copied_and_saved(tokens, tmp_path):
    model = tcmm.convert(build("qwen3_moe"), batch_invariant=True)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert options_seen(other, tokens) == {(True, None)}
        assert tcmm.revert(other).config._experts_implementation == "eager"
    assert model.config._experts_implementation == "tcmm"

    model.save_pretrained(tmp_path)
    assert "tcmm" not in (tmp_path / "config.json").read_text()
    loaded = type(model).from_pretrained(tmp_path, experts_implementation="tcmm")
    assert options_seen(loaded, tokens) == {(None, None)}
    assert_close(loaded(tokens).logits, model(tokens).logits, rtol=1e-4, atol=1e-4)


def test_convert_needs_no_table_of_experts(monkeypatch):
    monkeypatch.delitem(sys.modules, moe.__name__)
    assert isinstance(tcmm.convert(nn.Linear(2, 2)), tcmm.nn.Linear)


# In this process tcmm came first.
IMPORTING_TCMM_LAST = """
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS
import torch_tcmm
print(list(ALL_EXPERTS_FUNCTIONS))
"""


@pytest.mark.slow
def test_the_name_is_registered_in_either_order_of_imports():
    assert "tcmm" in moe.ALL_EXPERTS_FUNCTIONS
    assert "tcmm" in run_python("-c", IMPORTING_TCMM_LAST)
