"""`convert` keeps the output head out of fp8."""

import pytest
from torch import nn

import torch_tcmm as tcmm
from tests.fp8.support import CASTING

SIZES = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2, "vocab_size": 32}


def kept_out(model, **options):
    tcmm.convert(model, precision="fp8", **options)
    layers = {n: m.precision for n, m in model.named_modules() if "precision" in vars(m)}
    assert set(layers.values()) <= {"fp8", "ieee"}
    return [name for name, precision in layers.items() if precision == "ieee"]


def layer():
    return nn.Linear(4, 4)


def blocks():
    return nn.ModuleList(nn.Sequential(layer(), layer()) for _ in range(2))


def tied():
    model = nn.ModuleDict({"table": nn.Embedding(4, 4), "out": layer(), "last": layer()})
    model.out.weight = model.table.weight
    return model


@pytest.mark.parametrize(
    ("make", "head"),
    [
        (lambda: nn.Sequential(layer(), nn.GELU(), layer(), nn.Softmax(-1)), ["2"]),
        (lambda: nn.ModuleList([layer(), layer()]), ["1"]),
        (lambda: nn.ModuleDict({"out": layer(), "blocks": blocks()}), ["out"]),
        (tied, ["out"]),
        (blocks, []),
        (layer, []),
        (lambda: tcmm.nn.GatedLinear(4, 4), []),
    ],
    ids=["sequence", "list", "before the blocks", "tied", "blocks", "a layer", "a gated layer"],
)
def test_a_plain_model(make, head):
    assert kept_out(make()) == head


def test_the_head_gets_the_other_options_and_can_be_given_fp8_by_itself():
    model = nn.Sequential(layer(), layer())
    assert kept_out(model, kernel=CASTING[0], batch_invariant=False) == ["1"]
    assert [(m.kernel, m.batch_invariant) for m in model] == [(CASTING[0], False), ("wgmma", False)]
    assert tcmm.convert(model[1], precision="fp8").precision == "fp8"
    assert [m.precision for m in tcmm.convert(model, precision="tf32")] == ["tf32", "tf32"]


def from_transformers(name, auto="AutoModelForCausalLM", **settings):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(name, **SIZES, intermediate_size=16, **settings)
    return getattr(transformers, auto).from_config(config)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "auto", "head"),
    [
        ("llama", "AutoModelForCausalLM", ["lm_head"]),
        ("llama", "AutoModelForSequenceClassification", ["score"]),
        ("llama", "AutoModel", []),
        ("gpt2", "AutoModelForCausalLM", ["lm_head"]),
    ],
)
def test_a_transformers_model(name, auto, head):
    assert kept_out(from_transformers(name, auto)) == head


@pytest.mark.slow
def test_a_declared_head_need_not_be_last():
    model = nn.ModuleDict({"policy": from_transformers("llama"), "value": layer()})
    assert kept_out(model) == ["policy.lm_head"]


@pytest.mark.slow
def test_a_heads_adapters_and_copies_are_part_of_it():
    peft = pytest.importorskip("peft")
    adapted = ["base_layer", "lora_A.default", "lora_B.default"]
    copied = ["original_module", "modules_to_save.default"]
    for model, settings, head, parts in (
        (from_transformers("llama"), {"target_modules": ["q_proj", "lm_head"]}, "lm_head", adapted),
        (
            from_transformers("llama"),
            {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
            "lm_head",
            copied,
        ),
        (nn.Sequential(layer(), layer()), {"target_modules": ["0", "1"]}, "1", adapted),
    ):
        wrapped = peft.get_peft_model(model, peft.LoraConfig(**settings))
        assert kept_out(wrapped) == [f"base_model.model.{head}.{part}" for part in parts]
