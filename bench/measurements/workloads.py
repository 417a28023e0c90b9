"""Real architectures from `transformers`, with random weights, and the steps that run on them."""

import copy
import gc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

LOSS = "loss"

GPT2_124M = {
    "activation_function": "gelu_pytorch_tanh",
    "attn_pdrop": 0.0,
    "embd_pdrop": 0.0,
    "resid_pdrop": 0.0,
}
LLAMA = {"model_type": "llama", "num_key_value_heads": 8, "vocab_size": 128256}
QWEN3 = {"model_type": "qwen3", "num_key_value_heads": 8, "vocab_size": 151936, "head_dim": 128}
# SDPA cannot cap attention's scores. The cap on the logits stays.
GEMMA2 = {"model_type": "gemma2", "attn_logit_softcapping": None}
QWEN3_MOE = QWEN3 | {
    "model_type": "qwen3_moe",
    "num_key_value_heads": 4,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
    "experts_implementation": "grouped_mm",
}
TIED = {"tie_word_embeddings": True}


def sizes(width: int, inner: int, heads: int, layers: int) -> dict[str, int]:
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_hidden_layers": layers,
    }


# The widths are those of released models, and most have fewer layers.
CONFIGS: dict[str, dict[str, Any]] = {
    "gpt2": GPT2_124M,
    "llama": LLAMA | sizes(4096, 14336, 32, 4),
    "llama-8": LLAMA | sizes(4096, 14336, 32, 8),
    "llama-2048": LLAMA | TIED | sizes(2048, 8192, 32, 4),
    "qwen3-1024": QWEN3 | TIED | sizes(1024, 3072, 16, 12),
    "qwen3-2560": QWEN3 | TIED | sizes(2560, 9728, 32, 12),
    "qwen3-4096": QWEN3 | sizes(4096, 12288, 32, 4),
    "qwen3-small": QWEN3 | sizes(1024, 3072, 8, 4) | {"vocab_size": 4096},
    "qwen3-moe": QWEN3_MOE | sizes(2048, 6144, 32, 2),
    "gemma2-2304": GEMMA2 | sizes(2304, 9216, 8, 4),
    "neox-1024": {"model_type": "gpt_neox", "vocab_size": 50304, **sizes(1024, 4096, 16, 6)},
    "bert": {},  # The defaults of these two are the base models
    # Left out, the problem's type is set by the first step, and torch.compile then compiles again.
    "vit": {"num_labels": 1000, "problem_type": "single_label_classification"},
}


def build_model(
    architecture: str, dtype: torch.dtype, device: str, auto_class: str = "AutoModelForCausalLM"
) -> Any:
    import transformers

    gc.collect()  # An earlier model would count towards the peak memory
    torch.manual_seed(0)
    settings = {"model_type": architecture, "use_cache": False, **CONFIGS[architecture]}
    config = transformers.AutoConfig.for_model(**settings)
    with torch.device(device):
        model = getattr(transformers, auto_class).from_config(config, dtype=dtype)
    if auto_class == "AutoModelForCausalLM":
        # Without this GPT-2 logs a warning, which causes a graph break under torch.compile.
        model.loss_type = "ForCausalLM"
    return model


def drop_attention_mask(model: Any) -> None:
    """Keeps attention on the fast, maskless kernels that it uses in an eager step.

    Under graph capture or torch.compile, transformers builds a full mask that these steps do not
    need. It does so only for attention functions that it knows by name, so SDPA gets a new name.
    """
    from transformers import AttentionInterface

    AttentionInterface.register("unmasked", AttentionInterface()["sdpa"])
    model.set_attn_implementation("unmasked")


def twin_of(module: Any) -> Any:
    """A copy that shares the module's weights."""
    shared = {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())}
    return copy.deepcopy(module, shared)


def with_experts(module: Any, implementation: str) -> Any:
    """A twin of a model or of its expert layer."""
    twin = twin_of(module)
    twin.config._experts_implementation = implementation
    return twin


def random_tokens(model: Any, *size: int) -> torch.Tensor:
    """Tokens that follow Zipf's law. Unlike uniform ones, they let the loss fall."""
    ranks = model.config.vocab_size ** torch.rand(size, device=model.device)
    tokens: torch.Tensor = ranks.long() - 1
    return tokens


def named_gradients(
    output: torch.Tensor, leaves: Mapping[str, torch.Tensor], grad: torch.Tensor | None = None
) -> dict[str, torch.Tensor]:
    gradients = torch.autograd.grad(output, list(leaves.values()), grad)
    return {f"gradient of {name}": value for name, value in zip(leaves, gradients, strict=True)}


def loss_and_gradients(
    loss: torch.Tensor, leaves: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    return {LOSS: loss.detach(), **named_gradients(loss, leaves)}


class Trainer:
    """Trains on `labels`, or without them on the next token of its inputs."""

    def __init__(self, model: Any, autocast: bool, labels: torch.Tensor | None = None) -> None:
        self.model = model.train()
        self.autocast = autocast
        self.labels = labels
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def loss(self, inputs: torch.Tensor, model: Any = None) -> torch.Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.autocast):
            chosen = self.model if model is None else model
            labels = inputs if self.labels is None else self.labels
            loss: torch.Tensor = chosen(inputs, labels=labels).loss
        return loss

    def step(self, inputs: torch.Tensor, model: Any = None) -> torch.Tensor:
        """Forward, backward and AdamW. `model`, if given, is `self.model` compiled."""
        loss = self.loss(inputs, model)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def gradients(self, inputs: torch.Tensor, model: Any = None) -> dict[str, torch.Tensor]:
        return loss_and_gradients(self.loss(inputs, model), dict(self.model.named_parameters()))


@dataclass(frozen=True)
class Training:
    architecture: str
    batch: int
    length: int
    dtype: torch.dtype = torch.float32
    autocast: bool = False

    def __str__(self) -> str:
        dtype = "autocast" if self.autocast else str(self.dtype).removeprefix("torch.")
        return f"{self.architecture} {dtype} {self.batch}x{self.length}"

    def start(self, device: str) -> tuple[Trainer, torch.Tensor]:
        model = build_model(self.architecture, self.dtype, device)
        return Trainer(model, self.autocast), random_tokens(model, self.batch, self.length)


class FullCache:
    """A full KV cache. Each token overwrites the last slot, so every replay does the same work."""

    def __init__(self, model: Any, batch: int, length: int) -> None:
        config = model.config
        size = (batch, config.num_key_value_heads, length, config.head_dim)
        self.layers = [
            [torch.randn(size, dtype=model.dtype, device=model.device) for _ in "kv"]
            for _ in range(config.num_hidden_layers)
        ]

    def update(self, key: torch.Tensor, value: torch.Tensor, layer: int, *_: Any, **__: Any) -> Any:
        keys, values = self.layers[layer]
        keys[:, :, -1:], values[:, :, -1:] = key, value
        return keys, values


@dataclass(frozen=True)
class Decoding:
    batch: int
    context: int = 512
    architecture: str = "llama"

    def __str__(self) -> str:
        return f"{self.architecture} decode {self.batch}, context {self.context}"

    def start(self, device: str) -> tuple[Any, Callable[[Any], torch.Tensor]]:
        """The model, and a function that decodes one token with it or with its compiled form."""
        model = build_model(self.architecture, torch.bfloat16, device)
        drop_attention_mask(model)
        model.eval().requires_grad_(False)
        tokens = random_tokens(model, self.batch, 1)
        inputs = {
            "position_ids": torch.full_like(tokens, self.context - 1),
            "past_key_values": FullCache(model, self.batch, self.context),
        }
        return model, lambda form: form(tokens, **inputs).logits
