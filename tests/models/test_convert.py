"""convert on plain PyTorch models, on the CPU."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.testing import assert_close

from tests.support.tracing import tcmm_calls
from torch_tcmm import convert

pytestmark = pytest.mark.filterwarnings("error:tcmm")


class ZeroBias(nn.Linear):
    def reset_parameters(self):
        super().reset_parameters()
        nn.init.zeros_(self.bias)


class Scaled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def conv1d():
    return pytest.importorskip("transformers.pytorch_utils").Conv1D(4, 4)


def mlp():
    return nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 4))


def converts_faithfully(model, layers=1):
    x = torch.randn(2, 3, 4)
    expected = model(x)
    assert convert(model) is model
    assert_close(model(x), expected)
    return tcmm_calls(lambda: model(x)) == {"linear": layers}


each_kind_of_layer = pytest.mark.parametrize(
    "make",
    [lambda: nn.Linear(4, 4), lambda: ZeroBias(4, 4), conv1d],
    ids=["Linear", "subclass", "Conv1D"],
)


@each_kind_of_layer
def test_a_converted_layer_keeps_its_class_and_goes_everywhere(make):
    layer, x = make(), torch.randn(3, 4)
    old_class, old_keys = type(layer), list(layer.state_dict())
    assert converts_faithfully(layer)
    convert(layer, precision="bf16x6")
    assert list(layer.state_dict()) == old_keys
    copies = [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
    assert all(isinstance(c, old_class) and c.precision == "bf16x6" for c in [layer, *copies])
    exported = torch.export.export(layer, (x,))
    assert "tcmm.linear" in str(exported.graph)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for other in [*copies, exported.module(), compiled]:
        assert_close(other(x), layer(x))


@pytest.mark.torchscript
@each_kind_of_layer
def test_a_converted_layer_scripts_and_a_scripted_one_is_skipped(make):
    layer, x = convert(make(), precision="bf16x6"), torch.randn(3, 4)
    scripted = torch.jit.script(layer)
    assert "tcmm::linear" in str(scripted.graph)
    assert_close(scripted(x), layer(x))
    with pytest.warns(UserWarning, match="already scripted"):
        convert(torch.jit.script(nn.Linear(4, 4)))


def test_tied_and_frozen_weights_hooks_and_an_earlier_optimizer_survive():
    def trained(prepare):
        torch.manual_seed(1)
        model = nn.Sequential(nn.Embedding(9, 4), mlp(), nn.Linear(4, 9))
        model[2].weight = model[0].weight
        model[1][0].requires_grad_(False)
        model[1][2].register_forward_hook(lambda _layer, _inputs, output: output + 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        prepare(model)
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(torch.arange(9)), torch.arange(9)).backward()
            optimizer.step()
        assert model[2].weight is model[0].weight
        return model.state_dict()

    assert_close(trained(convert), trained(lambda model: model))


def test_a_second_call_changes_only_the_options_given():
    layer = convert(nn.Linear(4, 4), precision="fp16x3", kernel="wgmma")
    convert(layer, batch_invariant=True, kernel=None)
    assert (layer.precision, layer.kernel, layer.batch_invariant) == ("fp16x3", None, True)


@pytest.mark.parametrize("options", [{"precision": "misspelt"}, {"misspelt": True}])
def test_a_bad_option_changes_nothing(options):
    model = mlp()
    with pytest.raises((RuntimeError, TypeError), match="misspelt"):
        convert(model, **options)
    assert type(model[0]) is nn.Linear


def test_a_meta_model_converts_and_then_loads():
    source, x = mlp(), torch.randn(3, 4)
    with torch.device("meta"):
        model = convert(mlp())
    model.load_state_dict(source.state_dict(), assign=True)
    assert_close(model(x), source(x))
    assert tcmm_calls(lambda: model(x)) == {"linear": 2}


def test_layers_that_cannot_be_converted_are_named_in_one_warning():
    model = nn.ModuleDict({name: nn.Linear(4, 4) for name in ("patched", "busy", "sparse", "fine")})
    model.patched.forward = lambda x: x
    model.busy.activation = nn.ReLU()
    model.sparse.weight = nn.Parameter(torch.eye(4).to_sparse())
    model.scaled = Scaled(4, 4)
    model.attention = nn.MultiheadAttention(4, 2)
    classes = {name: type(module) for name, module in model.named_modules()}
    with pytest.warns(UserWarning, match="convert left") as caught:
        convert(model)
    (message,) = [str(warning.message) for warning in caught]
    for name in ("patched", "busy", "sparse", "scaled", "attention.out_proj"):
        assert name in message
    assert [n for n, module in model.named_modules() if type(module) is not classes[n]] == ["fine"]


def test_a_parametrized_layer_converts_apart_from_its_copy_and_can_be_restored():
    layer, x = parametrizations.weight_norm(nn.Linear(4, 4)), torch.randn(3, 4)
    twin = copy.deepcopy(layer)
    assert converts_faithfully(layer)
    assert tcmm_calls(lambda: twin(x)) == {}
    assert_close(copy.deepcopy(layer)(x), twin(x))
    parametrize.remove_parametrizations(layer, "weight")
    assert_close(layer(x), twin(x))
    assert tcmm_calls(lambda: layer(x)) == {"linear": 1}


def test_a_pruned_layer_keeps_its_mask():
    assert converts_faithfully(prune.l1_unstructured(nn.Linear(4, 4), "weight", amount=0.5))


def test_a_lazy_layer_runs_on_tcmm_from_its_first_call():
    layer, x = convert(nn.LazyLinear(3)), torch.randn(2, 4)
    for _ in range(2):
        assert tcmm_calls(lambda: layer(x)) == {"linear": 1}
    assert_close(layer(x), x @ layer.weight.T + layer.bias)


@pytest.mark.parametrize("hooks_removed", [False, True])
def test_accelerate_hooks_call_the_new_forward(hooks_removed):
    accelerate = pytest.importorskip("accelerate")
    model = accelerate.cpu_offload(mlp(), execution_device="cpu")
    if hooks_removed:
        accelerate.hooks.remove_hook_from_module(model, recurse=True)
    assert converts_faithfully(model, layers=2)
