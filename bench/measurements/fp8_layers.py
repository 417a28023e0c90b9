"""Times a linear layer and its gradients under `precision="fp8"`, beside PyTorch's in bf16."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_tcmm
from bench.measurements.overridden import recorded_row
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.check import require_near
from bench.method.inputs import operand_sets
from bench.method.timing import time_in_graphs
from bench.report.results import OURS, Row
from bench.scalings import TrainedLayer
from torch_tcmm.recording.product import Product

RESULTS = ("output", "dx", "dw", "dbias")
TOLERANCE = 0.05  # Rounding normal operands to e4m3 costs 0.037
IN_FP8 = "products in fp8"


def train_layer(form: Callable[..., Tensor], grad: Tensor, *inputs: Tensor) -> dict[str, Tensor]:
    """`inputs` are x, the weight and any bias."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    output = form(*leaves)
    results = output.detach(), *torch.autograd.grad(output, leaves, grad)
    return dict(zip(RESULTS, results, strict=False))


def count_in_fp8(products: Iterable[Product]) -> int:
    return sum(p.count for p in products if p.plan and p.plan.precision == "fp8")


def measure_fp8_layer(layer: TrainedLayer, card: Card, settings: Settings) -> Row:
    card.release_memory()  # Tensors take gigabytes, and a capture cannot free what is cached
    biases = [torch.randn(layer.n, dtype=torch.bfloat16, device=card.device)] * layer.bias
    sets = [
        (grad, x, b.T.mul_(layer.k**-0.5), *biases)
        for x, b, grad in operand_sets(layer.shape, card.device, addend=True)
    ]
    linear = partial(torch.ops.tcmm.linear, **settings.options)
    forms: dict[str, Callable[..., Tensor]] = {OURS: linear, "torch": F.linear}
    calls = {
        name: [partial(train_layer, form, *tensors) for tensors in sets]
        for name, form in forms.items()
    }
    with torch_tcmm.record() as products:
        ours = calls[OURS][0]()
    gap = require_near(ours, calls["torch"][0](), TOLERANCE)
    del ours

    row = recorded_row(products)
    row.figures = {IN_FP8: count_in_fp8(products), "largest gap %": 100 * gap}
    row.seconds = time_in_graphs(card, calls, settings.budget)
    row.flops = 3 * layer.shape.flops
    return row
