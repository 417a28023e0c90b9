"""`quantize` on whole models, and LoRA on the result."""

import copy
import weakref

import pytest
import torch
from torch.nn import Linear, ModuleDict, Sequential
from torch.nn.utils.parametrizations import weight_norm

import torch_tcmm as tcmm
from bench import perplexity
from tests.quantization.checkpoints import build, logits, transformers
from tests.quantization.support import FORMATS, assert_near, quantized_names
from torch_tcmm.nn import QuantizedLinear

pytestmark = pytest.mark.filterwarnings("error:tcmm")


def expanded(stock, quantized):
    """`stock`, with the weights that the quantized layers stand for."""
    for name in quantized_names(quantized):
        layer, weight = stock.get_submodule(name), quantized.get_submodule(name).dequantize()
        layer.weight.data = (weight if isinstance(layer, Linear) else weight.T).contiguous()
    return stock


@pytest.mark.parametrize("name, count", [("llama", 7), ("gpt2", 4)])
@pytest.mark.parametrize("format", FORMATS)
def test_all_but_the_head(name, count, format, device):
    stock = build(name).to(device)
    model = copy.deepcopy(stock)
    assert tcmm.quantize(tcmm.convert(model) if format == "int8" else model, format) is model
    assert len(quantized_names(model)) == count
    assert "lm_head" not in quantized_names(model)
    assert (logits(model) - logits(stock)).norm() < 0.2 * logits(stock).norm()
    assert_near(logits(model), logits(expanded(stock, model)))


def test_a_model_that_asks_its_weights_for_their_dtype(device):
    config = transformers.T5Config(vocab_size=48, d_model=16, d_kv=8, d_ff=32, num_layers=1)
    stock = transformers.T5ForConditionalGeneration(config).to(device, torch.bfloat16).eval()
    model, tokens = tcmm.quantize(copy.deepcopy(stock), "int8"), torch.arange(5, device=device)
    inputs = {"input_ids": tokens[None], "decoder_input_ids": tokens[None]}
    assert_near(model(**inputs).logits, expanded(stock, model)(**inputs).logits)


@pytest.mark.parametrize(
    "skip, kept",
    [
        (None, {"head"}),
        ((), set()),
        ("up", {"a.up", "b.up"}),
        (["a", "b.d*"], {"a.up", "a.down", "b.down"}),
    ],
)
def test_skip(skip, kept):
    blocks = {name: ModuleDict({"up": Linear(8, 8), "down": Linear(8, 8)}) for name in "ab"}
    model = tcmm.quantize(ModuleDict({**blocks, "head": Linear(8, 8)}), "int4", skip=skip)
    assert {name for name, layer in model.named_modules() if type(layer) is Linear} == kept


def test_mistakes_change_nothing():
    model = ModuleDict({"up": Linear(8, 8), "head": Linear(8, 8)})
    with pytest.raises(ValueError, match="'p', which names no module"):
        tcmm.quantize(model, "int4", skip=["p"])
    with pytest.raises(ValueError, match="format must be"):
        tcmm.quantize(model, "nf4")
    model.up.weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match=r"NaN.*, in up"):
        tcmm.quantize(model, "int4")
    assert not quantized_names(model)


def test_sharing_and_hooks_stay_and_the_weight_goes(device):
    first, second, calls = Linear(8, 8, device=device), Linear(8, 8, device=device), []
    second.weight = first.weight
    first.register_forward_hook(lambda *_: calls.append(1))
    weight, bias = weakref.ref(first.weight), first.bias
    model = tcmm.quantize(Sequential(first, second, first), "int4", skip=())
    model(torch.ones(8, device=device))
    assert (model[0], model[2], first.bias, weight(), calls) == (first, first, bias, None, [1, 1])
    assert first.packed_codes is second.packed_codes
    assert tcmm.quantize(model, "int8")[0].format == "int4"


def test_accelerates_hook_calls_the_new_forward():
    hooks = pytest.importorskip("accelerate.hooks")
    layer = hooks.add_hook_to_module(Linear(8, 8), hooks.ModelHook())
    expected, x = QuantizedLinear.from_linear(layer, "int4"), torch.randn(3, 8)
    assert torch.equal(tcmm.quantize(layer, "int4")(x), expected(x))


def test_tcmms_own_layers_and_options(device):
    stock = Sequential(tcmm.nn.Linear(32, 32, activation="relu"), tcmm.nn.GatedLinear(32, 16))
    stock = tcmm.convert(stock.to(device, torch.bfloat16), batch_invariant=True)
    model = tcmm.quantize(copy.deepcopy(stock), "int8", skip=())
    x = torch.randn(3, 32, dtype=torch.bfloat16, device=device)
    assert_near(model(x), expanded(stock, model)(x))
    assert "format='int8', group_size=128, activation='relu', batch_invariant=True" in str(model)
    assert tcmm.convert(model, batch_invariant=False)[0].batch_invariant is False
    assert tcmm.revert(model)[0].batch_invariant is True
    assert len(quantized_names(model)) == 3


def test_one_warning_names_what_was_left():
    class Doubling(Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    layers = {"own": Doubling(8, 8), "normed": weight_norm(Linear(8, 8))}
    layers |= {"attention": torch.nn.MultiheadAttention(8, 2), "lazy": torch.nn.LazyLinear(8)}
    layers |= {"wide": tcmm.nn.Linear(8, 8, out_dtype=torch.float32), "plain": Linear(8, 8)}
    message = r"own \(has its own.*normed \(.*computed.*attention.out_proj \(.*lazy \(.*wide \("
    with pytest.warns(UserWarning, match=message):
        assert quantized_names(tcmm.quantize(ModuleDict(layers), "int4", skip=())) == {"plain"}
    with pytest.warns(UserWarning, match=r"mlp.experts \(a stack of experts"):
        tcmm.quantize(build("mixtral", num_local_experts=2), "int4")


@pytest.mark.parametrize("name, adapts_first", [("llama", False), ("llama", True), ("gpt2", False)])
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_lora_trains_as_on_the_expanded_model(name, adapts_first, device):
    peft = pytest.importorskip("peft")

    def adapt(model):
        torch.manual_seed(1)
        config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
        return peft.get_peft_model(model, config).eval()

    stock, tokens = build(name).to(device), torch.arange(12, device=device)[None]
    model = copy.deepcopy(stock)
    if adapts_first:
        model = tcmm.quantize(adapt(model), "int4")
    else:
        model = adapt(tcmm.quantize(model, "int4"))
    stock = expanded(adapt(stock), model)
    trained = [[p for p in each.parameters() if p.requires_grad] for each in (model, stock)]
    for each in (model, stock):
        each(tokens, labels=tokens).loss.backward()
    ours, theirs = (torch.cat([p.grad.flatten() for p in each]) for each in trained)
    assert (ours - theirs).norm() < 0.05 * theirs.norm()

    optimizer, before = torch.optim.Adam(trained[0], 0.01), model(tokens, labels=tokens).loss
    for _ in range(5):
        optimizer.step()
        optimizer.zero_grad()
        (loss := model(tokens, labels=tokens).loss).backward()
    assert loss < before - 0.05
    for safe_merge in (False, True):
        with pytest.raises(RuntimeError, match="To merge an adapter"):
            model.merge_adapter(safe_merge=safe_merge)


def test_the_perplexity_of_even_odds_is_the_vocabulary(device):
    model = build().to(device)
    model.lm_head.weight.data.zero_()
    table = list(perplexity.rows(model, torch.arange(12, device=device).view(2, 6)))
    assert [row.split()[-2] for row in table[2:]] == ["48.00"] * (1 + len(perplexity.SETTINGS))
