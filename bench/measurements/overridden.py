"""Times one call under `override()`, beside the same call on PyTorch's own kernel."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_tcmm
from bench.calls import FORMS, Inputs, ProductCall
from bench.measurements.products import RIDGE, row_of_plan
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.check import (
    positive_slack,
    relative_error,
    require_close,
    sampled_lines,
    summation_slack,
)
from bench.method.inputs import POSITIVE_DATA, operand_sets
from bench.method.tf32 import pytorch_tf32
from bench.method.timing import time_in_graphs
from bench.report.results import ERROR, OURS, PEER_ERROR, PYTORCH, Row
from torch_tcmm.recording.product import Product

# In units of eps times a typical sum. cuBLAS may round partial sums to the output's dtype.
CUBLAS_SLACK = 4


def recorded_row(products: Iterable[Product]) -> Row:
    """Names the configuration that ran the most products, or the reason why PyTorch did."""
    rows = [
        row_of_plan(product.plan) if product.plan else Row(family=PYTORCH, config=product.reason)
        for product in products
    ] or [Row(family=PYTORCH, config="no product reached tcmm")]
    counts = Counter(row.config for row in rows)
    row = max(rows, key=lambda row: counts[row.config])
    if len(counts) > 1:
        row.config += f" and {len(counts) - 1} more"
    return row


def slack_of_normal_data(row: Row, a: Tensor, precision: str | None) -> float:
    k = a.shape[-1]
    roundings: float = CUBLAS_SLACK * torch.finfo(a.dtype).eps * k**0.5
    return summation_slack(a.dtype, k, precision) + (roundings if row.handed_over else 0)


def input_sets(call: ProductCall, device: str) -> list[Inputs]:
    form, shape = FORMS[call.form], call.shape
    bias = torch.randn(shape.n, dtype=shape.torch_dtype, device=device) if form.has_bias else None
    sets = []
    for a, b, *c in operand_sets(shape, device, addend=form.has_c):
        if call.data in POSITIVE_DATA:
            POSITIVE_DATA[call.data](a, b)
        if form.broadcasts:
            a, b = a[:, None], b[None]
        sets.append(Inputs(a, b, c[0] if c else None, bias))
    return sets


def run_once(function: Callable[..., Tensor], call: ProductCall, inputs: Inputs) -> Tensor:
    """Returns the result as matrices, and leaves `inputs` as they were."""
    a, b, c, _ = inputs
    result = function(*FORMS[call.form].arguments(inputs._replace(c=c if c is None else c.clone())))
    return result if result.dim() > 1 else result.view(len(a), b.shape[1])


def measure_call(call: ProductCall, card: Card, settings: Settings) -> Row:
    form, is_tf32 = FORMS[call.form], call.precision == "tf32"
    options: dict[str, Any] = {"precision": None if is_tf32 else call.precision} | settings.options
    override = partial(torch_tcmm.override, **options)
    functions = {OURS: form.direct or form.function, "torch": form.function}
    sets = input_sets(call, card.device)
    a, b, *addends = sets[0]
    lines = partial(sampled_lines, a=a, b=b, addends=[x for x in addends if x is not None])

    with pytorch_tf32(is_tf32):
        with override(), torch_tcmm.record() as products:
            result = run_once(functions[OURS], call, sets[0])
        row = recorded_row(products)
        checked = lines(result)
        precision = options["precision"] or call.precision
        for values, exact in checked:
            if call.data in POSITIVE_DATA:
                require_close(values, exact, positive_slack(exact, call.shape.k, precision))
            else:
                require_close(values, exact, slack_of_normal_data(row, a, precision))
        if is_tf32:
            theirs = lines(run_once(form.function, call, sets[0]))
            row.figures = {ERROR: relative_error(checked), PEER_ERROR: relative_error(theirs)}
        del result

        arguments = [form.arguments(inputs) for inputs in sets]
        candidates = {
            name: [partial(function, *each) for each in arguments]
            for name, function in functions.items()
        }
        row.seconds = time_in_graphs(card, candidates, settings.budget, {OURS: override})
    row.flops, row.bytes = call.flops, call.bytes_moved
    row.memory_bound = row.flops < row.bytes * RIDGE[a.itemsize]
    return row
