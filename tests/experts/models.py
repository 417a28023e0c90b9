"""Tiny mixtures of experts from `transformers`."""

import pytest
import torch

VOCABULARY = 61
_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_experts_per_tok": 2,
    "initializer_range": 0.2,
}
MODELS = {
    "qwen3_moe": {"num_experts": 6, "moe_intermediate_size": 24},
    "mixtral": {"num_local_experts": 6},
    "gpt_oss": {"num_local_experts": 6},
}


def build(name, implementation="eager", **sizes):
    """Each call gives the same weights."""
    transformers = pytest.importorskip("transformers", minversion="5.17")
    config = transformers.AutoConfig.for_model(name, **_COMMON | MODELS[name] | sizes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        config, experts_implementation=implementation
    )
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.2)
    return model
