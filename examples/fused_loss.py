"""Trains a `transformers` model without ever holding all of its logits."""

import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, PreTrainedModel, Qwen3Config

import torch_tcmm


def causal_loss(model: PreTrainedModel, ids: torch.Tensor) -> torch.Tensor:
    """The same as ``model(ids, labels=ids).loss``."""
    hidden = model.base_model(ids).last_hidden_state
    head = model.get_output_embeddings()
    # Each position predicts the next token, and the last has none.
    target = functional.pad(ids[:, 1:], (0, 1), value=-100)
    softcap = getattr(model.config, "final_logit_softcapping", None)
    return torch_tcmm.linear_cross_entropy(hidden, head.weight, target, head.bias, softcap=softcap)


def main() -> None:
    on_gpu = torch.cuda.is_available()
    device, shape = ("cuda", (4, 1024)) if on_gpu else ("cpu", (2, 16))
    torch.manual_seed(0)
    config = Qwen3Config(
        hidden_size=128,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
    )
    model = AutoModelForCausalLM.from_config(config).to(device)
    ids = torch.randint(config.vocab_size, shape, device=device)

    ways = {
        "transformers": lambda: model(ids, labels=ids).loss,
        "linear_cross_entropy": lambda: causal_loss(model, ids),
    }
    for name, compute in ways.items():
        model.zero_grad()
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        loss = compute()
        loss.backward()
        memory = f" peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if on_gpu else ""
        print(f"{name:<21} loss {loss.item():.5f} {memory}")


if __name__ == "__main__":
    main()
