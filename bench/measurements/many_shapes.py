"""Host time when no two calls in a row have the same shape, as in a server."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F

import torch_tcmm
from bench.measurements.overridden import recorded_row, slack_of_normal_data
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.check import exact_product, require_close
from bench.method.inputs import operand_sets
from bench.method.timing import alternate, time_on_host
from bench.report.results import OURS, Row
from bench.shapes import Shape


@dataclass(frozen=True)
class ManyShapes:
    """`F.linear(x[:m], weight)` for each m of `rows`, with an N x K weight."""

    dtype: str
    rows: Sequence[int]
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.dtype} Mx{self.n}x{self.k}, {len(self.rows)} values of M"


def measure_many_shapes(shapes: ManyShapes, card: Card, settings: Settings) -> Row:
    largest = Shape(shapes.dtype, "NT", 1, max(shapes.rows), shapes.n, shapes.k)
    x, b = operand_sets(largest, card.device)[0]
    weight, batches = b.T, [x[:m] for m in shapes.rows]

    with torch_tcmm.override(**settings.options), torch_tcmm.record() as products:
        last_rows = torch.stack([F.linear(batch, weight)[-1].clone() for batch in batches])
    row = recorded_row(products)
    exact = exact_product(x, b)[[m - 1 for m in shapes.rows]]
    slack = slack_of_normal_data(row, x, settings.options.get("precision"))
    require_close(last_rows, exact, slack)

    def loop() -> None:
        for batch in batches:
            F.linear(batch, weight)

    def time_ours() -> float:
        with torch_tcmm.override(**settings.options):
            return time_on_host(card, loop)

    loops = {OURS: time_ours, "torch": lambda: time_on_host(card, loop)}
    medians = alternate(lambda turns: [turn() for turn in turns], loops, settings.budget)
    row.seconds = {name: seconds / len(batches) for name, seconds in medians.items()}
    return row
