"""convert names the products that it cannot reach, and raises no false alarm."""

import re

import pytest
import torch
from torch import nn
from torch.nn import functional

import torch_tcmm
from tests.models.test_convert import mlp
from torch_tcmm import convert

pytestmark = pytest.mark.filterwarnings("error:tcmm")


def named_by_convert(module):
    with pytest.warns(UserWarning, match=r"use override\(\)") as caught:
        convert(nn.ModuleDict({"m": module}))
    (warning,) = caught
    assert warning.filename == __file__
    return set(re.findall(r"\bm\.([\w.]+)", str(warning.message)))


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4))
        self.stack = nn.Parameter(torch.randn(3, 4, 4))
        self.scale = nn.Parameter(torch.ones(1, 4))
        self.table = nn.Parameter(torch.randn(4, 4))
        self.several = nn.ParameterList([torch.randn(4, 4)])
        self.linear = nn.Linear(4, 4)


class Operator(Holder):
    def forward(self, x):
        return (x * self.scale + self.table) @ self.weight.T.to(x.dtype)


class Experts(Holder):
    def forward(self, x):
        return sum(self.expert(x, index) for index in range(3))

    def expert(self, x, index):
        weight = self.stack[index]
        return functional.linear(x, weight)


class Einsum(Holder):
    def forward(self, x):
        return torch.einsum("tk,ekn->etn", x, self.stack)


class Cosine(Holder):
    def forward(self, x):
        return x.matmul(functional.normalize(self.weight))


class Loop(Holder):
    def forward(self, x):
        return [torch.mm(x, weight) for weight in self.several]


class ReachesIntoChild(Holder):
    def forward(self, x):
        return functional.linear(x, weight=self.linear.weight, bias=self.linear.bias)


class Innocent(Holder):
    def forward(self, x):
        x = self.linear(x.to(self.linear.weight.dtype)) + self.linear(self.table)
        x = torch_tcmm.linear(x, self.weight)
        return (x @ x.T + self.table).softmax(-1) @ (x * self.scale)

    def never_called(self, x):
        return x @ self.weight


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (Operator, "weight"),
        (Experts, "stack"),
        (Einsum, "stack"),
        (Cosine, "weight"),
        (Loop, "several.0"),
        (ReachesIntoChild, "linear.weight"),
        (lambda: torch.export.export(mlp(), (torch.ones(3, 4),)).module(), "0.weight 2.weight"),
        (lambda: torch.fx.symbolic_trace(Operator()), "weight"),
        (lambda: nn.Bilinear(4, 4, 4), "weight"),
        (lambda: nn.LSTM(4, 4), "weight_ih_l0 weight_hh_l0"),
        (lambda: nn.GRUCell(4, 4), "weight_ih weight_hh"),
        (lambda: nn.MultiheadAttention(4, 2), "in_proj_weight out_proj"),
        (
            lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
            "linear1.weight linear2.weight self_attn.in_proj_weight self_attn.out_proj",
        ),
        (
            lambda: nn.TransformerEncoderLayer(4, 2, 8),
            "self_attn.in_proj_weight self_attn.out_proj",
        ),
    ],
)
def test_the_warning_names_the_weights_that_bypass_tcmm(make, names):
    assert named_by_convert(make()) == set(names.split())


def test_a_class_with_no_source_is_named_too():
    names = {"Holder": Holder, "__name__": "prompt"}
    exec("class Typed(Holder):\n def forward(self, x): return self.linear(x) @ self.weight", names)
    assert "weight" in named_by_convert(names["Typed"]())


def build(name, **sizes):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(name, num_hidden_layers=1, **sizes)
    with torch.device("meta"):
        return transformers.AutoModel.from_config(config)


def test_of_a_mixture_of_experts_only_the_router_is_named():
    assert named_by_convert(build("mixtral")) == {"layers.0.mlp.gate.weight"}


@pytest.mark.parametrize("name", ["gpt2", "llama", "bert", "vit", "t5", "beit", "convnext"])
def test_ordinary_transformers_models_raise_no_alarm(name):
    assert "tcmm." in repr(convert(build(name)))


def test_other_uses_of_a_weight_raise_no_alarm():
    others = [nn.Embedding(4, 4), nn.LayerNorm((4, 4)), nn.Conv2d(4, 4, 3), Innocent()]
    assert "tcmm." in repr(convert(nn.ModuleList(others)))


def test_out_dtype_on_a_whole_model_warns_with_a_cure_that_works():
    model, x = mlp().bfloat16(), torch.randn(3, 4).bfloat16()
    with pytest.warns(UserWarning, match=r"convert\(model, out_dtype=None\).*last layer alone"):
        convert(model, out_dtype=torch.float32)
    convert(model, out_dtype=None)
    convert(model[-1], out_dtype=torch.float32)
    assert model(x).dtype == torch.float32
    convert(mlp(), out_dtype=torch.float32)  # Its own dtype, so no warning
