"""The expert layers of `transformers`, with random weights and uneven routing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from bench.measurements.workloads import named_gradients
from bench.mixtures import MIXTURES, Mixture

Step = Callable[[Callable[..., Tensor]], dict[str, Tensor]]  # Takes a form of the layer

# The model's type, the layer's class, and the dtype of the weights that its router gives
LAYERS = {
    "Qwen3-30B-A3B": ("qwen3_moe", "Qwen3MoeExperts", torch.bfloat16),
    "OLMoE": ("olmoe", "OlmoeExperts", torch.bfloat16),
    "Mixtral-8x7B": ("mixtral", "MixtralExperts", torch.float32),
}
POPULARITY_SPREAD = 0.5  # Of each expert's offset to its standard normal logits
DECODING_ROUTINGS = 8  # Even one token reads more weights than L2 holds


def build_layer(model: str, device: str) -> Any:
    from transformers import AutoConfig

    (model_type, class_name, _), mixture = LAYERS[model], MIXTURES[model]
    config = AutoConfig.for_model(
        model_type,
        num_local_experts=mixture.experts,
        hidden_size=mixture.hidden,
        intermediate_size=mixture.inner,
        moe_intermediate_size=mixture.inner,
    )
    source = import_module(f"transformers.models.{model_type}.modeling_{model_type}")
    with torch.device("meta"):
        layer = getattr(source, class_name)(config)
    for weight in layer.bfloat16().to_empty(device=device).parameters():
        torch.nn.init.normal_(weight, std=weight.shape[-1] ** -0.5)
    return layer


def forward(inputs: tuple[Tensor, ...], form: Callable[..., Tensor]) -> dict[str, Tensor]:
    return {"output": form(*inputs)}


def forward_and_backward(
    inputs: tuple[Tensor, ...], leaves: dict[str, Tensor], grad: Tensor, form: Callable[..., Tensor]
) -> dict[str, Tensor]:
    output = form(*inputs)
    return {"output": output.detach(), **named_gradients(output, leaves, grad)}


@dataclass(frozen=True)
class ExpertLayer:
    """`use` is "forward", "training" or "decode"."""

    model: str
    use: str
    tokens: int
    seed: int

    def __str__(self) -> str:
        return f"{self.model} {self.use} {self.tokens}"

    @property
    def mixture(self) -> Mixture:
        return MIXTURES[self.model]

    @property
    def flops(self) -> int:
        _, top, hidden, inner = self.mixture
        return (3 if self.use == "training" else 1) * 6 * self.tokens * top * hidden * inner

    def inputs(self, popularity: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens, their experts, and the weights of those."""
        normal = partial(torch.randn, self.tokens, device=popularity.device)
        logits, index = (normal(len(popularity)) + popularity).topk(self.mixture.top)
        weight = logits.softmax(-1).to(LAYERS[self.model][-1])
        return normal(self.mixture.hidden, dtype=torch.bfloat16), index, weight

    def start(self, device: str) -> tuple[Any, list[Step]]:
        """The layer, and a step for each set of inputs."""
        torch.manual_seed(self.seed)
        popularity = POPULARITY_SPREAD * torch.randn(self.mixture.experts, device=device)
        layer = build_layer(self.model, device).requires_grad_(self.use == "training")
        if self.use != "training":
            sets = DECODING_ROUTINGS if self.use == "decode" else 1
            return layer, [partial(forward, self.inputs(popularity)) for _ in range(sets)]
        x, _, weight = inputs = self.inputs(popularity)
        leaves = {"x": x.requires_grad_(), "routing": weight.requires_grad_()}
        leaves.update(layer.named_parameters())
        return layer, [partial(forward_and_backward, inputs, leaves, torch.randn_like(x))]
