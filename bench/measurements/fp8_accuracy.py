"""The error of `precision="fp8"` in a layer, beside bf16's and that of other scalings."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_tcmm
from bench.measurements.fp8_layers import count_in_fp8, train_layer
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.report.results import OURS, Row
from bench.scalings import SCALINGS, Tile, scale_shape

# The planner would leave small layers in bf16, which would hide the error.
FORCED_FP8 = {"precision": "fp8", "kernel": "wgmma_fp8_128x128"}

SIDE = 2048
DEPTH, LONG_DEPTH = 4096, 32768
SUMMED = {"output": "k", "dx": "n", "dw": "tokens"}  # The dimension that each result sums over
LINES_TO_AN_OUTLIER = 200


def with_outliers(dim: int, factor: float, x: Tensor) -> Tensor:
    x.normal_().movedim(dim, 0)[::LINES_TO_AN_OUTLIER] *= factor
    return x


# Each fills the input and the output's gradient, which have a row for each token.
DATA: dict[str, Callable[[Tensor], Tensor]] = {
    "normal": lambda x: x.normal_(),
    "positive": lambda x: x.uniform_(),
    "rows x1e3": partial(with_outliers, 0, 1e3),
    "rows x1e5": partial(with_outliers, 0, 1e5),
    "channels x1e3": partial(with_outliers, 1, 1e3),
    "channels x1e5": partial(with_outliers, 1, 1e5),
    "heavy tails": lambda x: x.log_normal_(0, 2) * torch.randn_like(x),
}


def rounded_to_fp8(operand: Tensor, tile: Tile) -> Tensor:
    """Scales each tile's largest value to e4m3's, and back. K is the second dimension."""
    lines, k = operand.shape
    down, across = scale_shape(tile, lines, k)
    tiles = operand.float().reshape(down, lines // down, across, k // across)
    scale = tiles.abs().amax((1, 3), keepdim=True) / torch.finfo(torch.float8_e4m3fn).max
    return ((tiles / scale).to(torch.float8_e4m3fn).double() * scale).view(lines, k)


def errors_of(name: str, result: Tensor, exact: Tensor) -> dict[str, float]:
    """Outliers fill the whole result's norm, so only the median line shows what the rest lose."""
    error = result - exact
    medians = [(error.norm(dim=dim) / exact.norm(dim=dim)).median() for dim in (0, 1)]
    line = float(torch.maximum(*medians))
    return {name: float(error.norm() / exact.norm()), f"{name} median line": line}


def measure_layer_errors(data: str, result: str, card: Card, settings: Settings) -> Row:
    """Relative errors by the norm, against float64. Every candidate's result is in bf16."""
    is_positive = data == "positive"
    depth = LONG_DEPTH if is_positive else DEPTH
    tokens, n, k = (depth if name == SUMMED[result] else SIDE for name in ("tokens", "n", "k"))
    empty = partial(torch.empty, device=card.device)
    x, grad = (DATA[data](empty(tokens, width)).bfloat16() for width in (k, n))
    weight = (DATA[data if is_positive else "normal"](empty(n, k)) * k**-0.5).bfloat16()
    a, b = {"output": (x, weight), "dx": (grad, weight.T), "dw": (grad.T, x.T)}[result]

    with torch_tcmm.record() as products:
        ours = train_layer(partial(torch.ops.tcmm.linear, **settings.options), grad, x, weight)
    results = {OURS: ours[result], "bf16": F.linear(a, b)}
    for name, (tile_a, tile_b) in SCALINGS.items():
        results[name] = F.linear(rounded_to_fp8(a, tile_a), rounded_to_fp8(b, tile_b)).bfloat16()

    exact = F.linear(a.double(), b.double())
    row = Row()
    for name, values in results.items():
        row.figures |= errors_of(name, values, exact)
    if count_in_fp8(products) < sum(product.count for product in products):
        row.error = "a product did not run in fp8"
    return row
