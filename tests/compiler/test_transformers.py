"""`transformers` models get their fusions with no edit."""

import os

import pytest
import torch

from tests.compiler.models import tokens
from tests.compiler.support import (
    FOR_AN_H100,
    Rewritten,
    assert_like_eager,
    outputs_and_gradients,
    primitives_called,
)

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow

SIZES = {
    "num_hidden_layers": 1,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_attention_heads": 2,
    "vocab_size": 1003,
}


def loss_and_logits_of(model):
    # GPT-2 names no loss, and the warning about that breaks the graph after the logits.
    model.loss_type = "ForCausalLM"

    def step(ids):
        output = model(ids, labels=ids, use_cache=False)
        return output.loss, output.logits

    return step


@pytest.mark.parametrize(
    ("name", "fused"),
    [
        ("qwen3", "gate silu keep"),
        ("gemma2", "gate gelu_tanh keep"),
        ("gpt_neox", "bias gelu keep"),
    ],
)
def test_an_architecture(name, fused):
    config = transformers.AutoConfig.for_model(name, **SIZES, num_key_value_heads=1, head_dim=64)
    model = transformers.AutoModelForCausalLM.from_config(config)
    step = torch.autocast("cpu", torch.bfloat16)(loss_and_logits_of(model))
    compiled = Rewritten(step)
    assert_like_eager(
        compiled, step, tokens(4, 64), parameters=[*model.parameters()], tolerance=0.05
    )
    forward, backward = compiled.graphs
    assert {fused, "loss logits"} <= set(forward)
    assert "aten" not in forward + backward


@pytest.mark.skipif(not os.environ.get("TCMM_TEST_DOWNLOADS"), reason="set TCMM_TEST_DOWNLOADS=1")
def test_pretrained_distilgpt2_keeps_its_logits_and_gradients():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    text = "A wrong result is worse than a slow one, so we check each gradient against eager. " * 4
    ids = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    step, parameters = loss_and_logits_of(model), [*model.parameters()]
    fast = torch.compile(step, backend="tcmm", fullgraph=True, options=FOR_AN_H100)
    assert_like_eager(fast, step, ids, parameters=parameters, tolerance=1e-3)
    called = primitives_called(lambda: outputs_and_gradients(fast, [ids], parameters))
    assert called["cross_entropy"] == 1
    assert called["fused"] >= model.config.n_layer
