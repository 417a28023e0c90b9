"""GPT-2 and Llama, built small from their configurations, under convert and override."""

import contextlib
import copy

import pytest
import torch
from torch.testing import assert_close

import torch_tcmm
from tests.support.paths import is_timed_card
from tests.support.tracing import foreign_products, gpu_kernels, tcmm_calls

pytestmark = pytest.mark.filterwarnings("error:tcmm")

VOCABULARY = 257  # Odd, like GPT-2's, so that the head is unaligned
LINEAR_LAYERS = {"gpt2": 2 * 4 + 1, "llama": 2 * 7 + 1}
ADAPTED = {"gpt2": "c_attn", "llama": "q_proj"}


def build(name):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
    if name == "llama":
        sizes |= {"intermediate_size": 176, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(name, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def with_lora(model, name):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(
        r=4, target_modules=[ADAPTED[name]], fan_in_fan_out=name == "gpt2", init_lora_weights=False
    )
    torch.manual_seed(1)
    return peft.get_peft_model(model, config)


def logits_and_gradients(model, tokens):
    output = model(tokens, labels=tokens)
    output.loss.backward()
    return output.logits, {name: p.grad for name, p in model.named_parameters() if p.requires_grad}


@pytest.fixture
def tokens():
    return torch.randint(VOCABULARY, (3, 17))


@pytest.mark.parametrize("name", LINEAR_LAYERS)
def test_convert_keeps_logits_and_gradients(name, tokens):
    original = build(name)
    model = torch_tcmm.convert(copy.deepcopy(original))
    assert_close(logits_and_gradients(model, tokens), logits_and_gradients(original, tokens))
    assert tcmm_calls(lambda: model(tokens)) == {"linear": LINEAR_LAYERS[name]}
    is_tied = model.lm_head.weight is model.get_input_embeddings().weight
    assert is_tied == model.config.tie_word_embeddings


@pytest.mark.parametrize("name", LINEAR_LAYERS)
@pytest.mark.parametrize("lora_first", [True, False])
def test_lora_works_before_and_after_convert(name, lora_first, tokens):
    original = build(name)
    model = copy.deepcopy(original)
    original = with_lora(original, name)
    if lora_first:
        model = torch_tcmm.convert(with_lora(model, name))
    else:
        model = with_lora(torch_tcmm.convert(model), name)
    expected = logits_and_gradients(original, tokens)
    assert_close(logits_and_gradients(model, tokens), expected)
    adapter_layers = 2 * 2 if lora_first else 0
    assert tcmm_calls(lambda: model(tokens)) == {"linear": LINEAR_LAYERS[name] + adapter_layers}
    assert_close(model.merge_and_unload()(tokens).logits, expected[0])


def test_lora_reaches_both_projections_of_a_gated_layer():
    peft = pytest.importorskip("peft")
    layer, x = torch_tcmm.nn.GatedLinear(8, 6), torch.randn(3, 8)
    plain = layer(x)
    config = peft.LoraConfig(r=2, target_modules=["gate_proj", "up_proj"], init_lora_weights=False)
    model = peft.get_peft_model(torch.nn.Sequential(layer), config)
    adapted = model(x)
    assert not torch.allclose(adapted, plain)
    merged = model.merge_and_unload()
    assert_close(merged(x), adapted)
    assert tcmm_calls(lambda: merged(x)) == {"gated_linear": 1}


@pytest.mark.gpu
@pytest.mark.slow
def test_training_on_the_gpu_follows_pytorch(tokens):
    tokens = tokens.cuda()

    def losses(model, context):
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
        history = []

        def step():
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            history.append(loss.detach())

        with context:
            for _ in range(19):
                step()
            kernels = gpu_kernels(step)
        return torch.stack(history), kernels

    for name in LINEAR_LAYERS:
        model = build(name).cuda()
        expected, _ = losses(copy.deepcopy(model), contextlib.nullcontext())
        converted, _ = losses(torch_tcmm.convert(copy.deepcopy(model)), contextlib.nullcontext())
        overridden, kernels = losses(model, torch_tcmm.override())
        assert expected[-1] < 0.9 * expected[0]
        assert_close(converted, expected, rtol=0.02, atol=0)
        assert_close(overridden, expected, rtol=0.02, atol=0)
        if is_timed_card():
            assert any("tcmm" in kernel for kernel in kernels)
            assert foreign_products(kernels) == []
