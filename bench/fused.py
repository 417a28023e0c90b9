"""Fused layers beside their eager forms."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F

from bench.card import Card
from bench.check import require_close, sample
from bench.inputs import operand_sets
from bench.products import planned_row
from bench.results import OURS, Row
from bench.settings import Settings
from bench.shapes import Shape
from bench.timing import time_in_graphs

Layer = Callable[..., torch.Tensor]

ACTIVATION_SLACK = 2e-3  # Room for the hardware's tanh, well under bf16's rounding of 1


def measure_layer(
    layers: dict[str, Layer], sets: list[tuple[torch.Tensor, ...]], card: Card, settings: Settings
) -> dict[str, float]:
    """Checks our layer against torch's in float64, then times them all."""
    x, *parameters = sets[0]
    exact = layers["torch"](sample(x, 0).double(), *(p.double() for p in parameters))
    require_close(sample(layers[OURS](x, *parameters), 0), exact, ACTIVATION_SLACK)
    if settings.compile:
        torch.compiler.reset()
        layers = {**layers, "torch.compile": torch.compile(layers["torch"], dynamic=False)}
    candidates = {
        name: [partial(layer, *inputs) for inputs in sets] for name, layer in layers.items()
    }
    return time_in_graphs(card, candidates, settings.budget)


def layer_inputs(shape: Shape, card: Card, weights: int) -> list[tuple[torch.Tensor, ...]]:
    """Weights are scaled as a model's are, so that the activation does not saturate."""
    return [
        (x, *(b.T * shape.k**-0.5 for b in matrices))
        for x, *matrices in operand_sets(shape, card.device, weights)
    ]


def measure_gelu(activation: str, shape: Shape, card: Card, settings: Settings) -> Row:
    bias = torch.randn(shape.n, dtype=shape.torch_dtype, device=card.device)
    sets = [(*inputs, bias) for inputs in layer_inputs(shape, card, weights=1)]
    approximate = "tanh" if activation == "gelu_tanh" else "none"
    layers: dict[str, Layer] = {
        OURS: partial(torch.ops.tcmm.linear, activation=activation, **settings.options),
        "torch": lambda x, w, b: F.gelu(F.linear(x, w, b), approximate=approximate),
        # Its only GELU is the tanh form.
        "cuBLASLt": lambda x, w, b: torch._addmm_activation(b, x, w.T, use_gelu=True),
    }
    family = planned_row(sets[0][0], sets[0][1].T, settings.options).family
    return Row(
        seconds=measure_layer(layers, sets, card, settings), family=family, flops=shape.flops
    )


def measure_swiglu(shape: Shape, card: Card, settings: Settings) -> Row:
    sets = layer_inputs(shape, card, weights=2)
    layers: dict[str, Layer] = {
        OURS: partial(torch.ops.tcmm.gated_linear, **settings.options),
        "torch": lambda x, gate, up: F.silu(F.linear(x, gate)) * F.linear(x, up),
    }
    family = planned_row(sets[0][0], sets[0][1].T, settings.options).family
    seconds = measure_layer(layers, sets, card, settings)
    return Row(seconds=seconds, family=family, flops=2 * shape.flops)
