"""The compile backend with `"tcmm.precision": "fp8"`: its fusions, and the output head."""

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import torch_tcmm as tcmm
from tests.compiler.models import CLASSES, LanguageModel, tokens
from tests.compiler.support import (
    Rewritten,
    assert_like_eager,
    assert_near,
    in_words,
    leaf,
    outputs_and_gradients,
)
from torch_tcmm.compiler import loss_pass
from torch_tcmm.compiler.fp8_heads import keep_heads_out_of_fp8
from torch_tcmm.compiler.settings import Settings
from torch_tcmm.compiler.values import value_of

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Precisions(Rewritten):
    """Also lists the precision of each product, the head's apart from the others."""

    def __init__(self, function, **settings):
        super().__init__(function, **settings)
        self.of_head, self.of_others = [], []

    def _run_passes(self, module, *arguments, **keywords):
        compiled = super()._run_passes(module, *arguments, **keywords)
        for node in filter(in_words, module.graph.nodes):
            operands = tree_leaves(node.args[:2])
            is_head = any(CLASSES in value_of(operand).shape for operand in operands)
            (self.of_head if is_head else self.of_others).append(node.kwargs.get("precision"))
        return compiled


@pytest.fixture
def small_losses_are_fused(monkeypatch):
    monkeypatch.setattr(loss_pass, "FEWEST_LOGITS", 1)
    monkeypatch.setattr(loss_pass, "FEWEST_CLASSES", 1)


@pytest.mark.parametrize("is_fused", [False, True])
def test_the_head_and_both_of_its_gradients_stay_out(is_fused, request):
    if is_fused:
        request.getfixturevalue("small_losses_are_fused")
    model = LanguageModel()
    step = torch.autocast("cpu", torch.bfloat16)(lambda ids: model(ids)[0])
    compiled = Precisions(step, precision="fp8")
    assert_like_eager(compiled, step, tokens(2, 16), parameters=[*model.parameters()])
    assert ("loss" in compiled.graphs[0]) == is_fused
    assert compiled.of_head == ["ieee"] * 3
    assert set(compiled.of_others) == {"fp8"}


def test_a_converted_head_is_still_fused_with_its_loss(small_losses_are_fused):
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, CLASSES)).bfloat16()
    tcmm.convert(model, precision="fp8")
    compiled = Precisions(lambda x, target: F.cross_entropy(model(x), target))
    compiled(leaf(32, 64), tokens(1, 32)[0]).backward()
    assert "loss" in compiled.graphs[0]
    assert "fp8" not in compiled.of_head
    assert set(compiled.of_others) == {"fp8"}


def heads_in(function, *inputs):
    """The widths of the products that get a precision of their own in Dynamo's graph."""
    widths = []

    def backend(module, _inputs):
        keep_heads_out_of_fp8(module, Settings(precision="fp8", gpu="H100"))
        nodes = (n for m in module.modules() if hasattr(m, "graph") for n in m.graph.nodes)
        widths.extend(value_of(n).shape[-1] for n in nodes if n.kwargs.get("precision") == "ieee")
        return module

    compiled = torch.compile(function, backend=backend, fullgraph=True)
    assert_near([compiled(*inputs)], [function(*inputs)], 0.02)
    return widths


def block(x, w):
    return x + F.linear(F.linear(x, w).relu(), w)


def attention(x, w):
    q = F.linear(x, w)[None]
    return F.scaled_dot_product_attention(q, F.linear(x, w)[None], q)


# Functions of an input that is 16 wide, a square weight, a head's of 24 classes, and targets.
GRAPHS = {
    "linear": (lambda x, w, head, _: F.linear(block(x, w), weight=head).float(), [24]),
    "@": (lambda x, w, head, _: 3 * (block(x, w) @ head.T).tanh(), [24]),
    "method": (lambda x, w, head, _: block(x, w).mm(head.T) + head[:, 0], [24]),
    "addmm": (lambda x, w, head, _: torch.addmm(head[:, 0], x @ w, head.T, beta=2), [24]),
    "checkpointed": (
        lambda x, w, head, _: checkpoint(F.linear, block(x, w), head, use_reentrant=False),
        [24],
    ),
    "two losses": (
        lambda x, w, head, target: (
            F.cross_entropy(F.linear(block(x, w), head) / 2, target)
            + F.linear(x, head[:20]).log_softmax(-1).mean()
            + block(x, w).mean()
        ),
        [24, 20],
    ),
    "tied": (lambda x, w, head, target: (F.embedding(target, head) @ head.T)[:, :16] @ w + x, [24]),
    "a block": (lambda x, w, *_: block(x, w), []),
    "a gate": (lambda x, w, *_: F.silu(x @ w) * (x @ w.T), []),
    "a layer": (lambda x, w, *_: F.linear(x, w), []),
    "attention": (lambda x, w, *_: attention(x, w), []),
    "our loss": (lambda x, w, head, target: tcmm.linear_cross_entropy(x @ w, head, target), []),
    "its own precision": (lambda x, w, head, _: tcmm.linear(x @ w, head, precision="fp8"), []),
    "float32": (lambda x, w, head, _: (x @ w).float() @ head.float().T, []),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_what_counts_as_a_head(name):
    function, widths = GRAPHS[name]
    assert heads_in(function, leaf(8, 16), leaf(16, 16), leaf(24, 16), torch.arange(8)) == widths


@pytest.mark.slow
def test_a_transformers_head_with_an_adapter_and_no_loss():
    transformers, peft = map(pytest.importorskip, ("transformers", "peft"))
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=1, vocab_size=24, **sizes)
    lora = peft.LoraConfig(r=4, target_modules=["lm_head", "down_proj"])
    model = peft.get_peft_model(transformers.LlamaForCausalLM(config), lora).bfloat16()
    ids = torch.arange(8)[None]
    assert heads_in(lambda ids: model(ids, use_cache=False).logits, ids) == [24, 4, 24]


def large_block(x, q, k, gate, up, down):
    x = x + F.linear(x, q).sin() * F.linear(x, k).cos()
    return x + F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def large_inputs(device, width):
    shapes = [(2 * width, width), *[(width, width)] * 5]
    return [torch.empty(s, dtype=torch.bfloat16, device=device, requires_grad=True) for s in shapes]


def test_products_in_fp8_keep_their_epilogues_but_take_no_slope_or_join():
    compiled = Precisions(large_block, precision="fp8")
    with FakeTensorMode(allow_non_fake_inputs=True):
        inputs = large_inputs("cpu", 16384)
        compiled(*inputs).sum().backward()
        with torch.no_grad():
            compiled(*inputs)
    forward, backward, inference = compiled.graphs
    assert "gate silu keep" in forward
    assert inference[:2] == ["2 siblings", "gate silu"]
    assert not any("slope" in words or "aten" in words for words in backward)
    assert set(compiled.of_others) == {"fp8"}


def test_products_with_a_common_operand_become_siblings():
    inputs = [leaf(32, 16), *(leaf(16, 16) for _ in range(5))]
    compiled = Rewritten(large_block, precision="fp8")
    assert_like_eager(compiled, large_block, *inputs)
    forward, backward = compiled.graphs
    assert forward[0] == "2 siblings"
    assert backward == ["2 siblings"] * 5


def test_a_sibling_keeps_its_bias_and_residual():
    def layers(x, w, bias, residual):
        return residual + F.linear(x, w, bias), residual + x @ w.sin()

    inputs = [leaf(*shape).detach() for shape in ((32, 16), (16, 16), (16,), (32, 16))]
    compiled = Rewritten(layers, precision="fp8")
    assert_like_eager(compiled, layers, *inputs)
    assert compiled.graphs == [["2 siblings"]]


def test_tcmms_own_operators_become_siblings_and_keep_their_dtypes():
    def layers(x, w, residual):
        first, second = (tcmm.linear(x, w, residual=r, precision="fp8") for r in (residual, None))
        return first, tcmm.linear(first.bfloat16() * second, w, activation="gelu")

    inputs = [t.detach() for t in (leaf(32, 16), leaf(16, 16), leaf(32, 16, dtype=torch.float32))]
    compiled = Rewritten(layers)
    assert_like_eager(compiled, layers, *inputs)
    assert compiled.graphs == [["2 siblings", "gelu"]]


def test_a_product_is_no_sibling_of_one_that_it_needs():
    def twice(x, w):
        return x + (x @ w).sin() @ w

    compiled = Rewritten(twice, precision="fp8")
    assert_like_eager(compiled, twice, leaf(16, 16).detach(), leaf(16, 16).detach())
    assert not any("siblings" in words for words in compiled.graphs[0])


@pytest.mark.gpu
def test_a_large_block_trains_in_fp8(hopper):
    inputs = large_inputs("cuda", 4096)
    for tensor in inputs:
        nn.init.normal_(tensor, std=1 if tensor is inputs[0] else 1 / 128)
    with tcmm.record() as products:
        results = outputs_and_gradients(Rewritten(large_block, precision="fp8"), inputs)
    assert any(product.plan.precision == "fp8" for product in products if product.plan)
    assert_near(results, outputs_and_gradients(large_block, inputs), 0.15)
