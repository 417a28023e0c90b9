"""Times one grouped product beside torch._grouped_mm."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

import torch_tcmm
from bench.measurements.overridden import CUBLAS_SLACK, recorded_row
from bench.measurements.products import RIDGE
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.check import require_close, sample, summation_slack
from bench.method.inputs import random_sets
from bench.method.timing import alternate, time_in_graphs
from bench.mixtures import FORMS, GroupedCall
from bench.report.results import OURS, Row

PEER = "_grouped_mm"


def require_same_lines(
    ours: Tensor, theirs: Tensor, depths: list[int], precision: str | None
) -> None:
    """Some rows and some columns, which cross every group. `depths` is K, or each group's K."""
    eps = torch.finfo(ours.dtype).eps
    slacks = [
        summation_slack(ours.dtype, k, precision) + CUBLAS_SLACK * eps * k**0.5 for k in depths
    ]
    slack = torch.tensor(slacks, device=ours.device).view(-1, *[1] * (ours.dim() - 1))
    is_empty = torch.tensor(depths, device=ours.device).view_as(slack) == 0
    for dim in (-2, -1):
        # An empty sum must be zero, whatever the peer leaves there.
        require_close(sample(ours, dim), sample(theirs, dim).masked_fill(is_empty, 0), slack)


def measure_grouped(call: GroupedCall, card: Card, settings: Settings) -> Row:
    card.release_memory()  # Tensors take gigabytes, and a capture cannot free what is cached
    sizes, dtype, is_wgrad = call.sizes(), call.torch_dtype, call.form == "wgrad"
    groups, empty = replace(call.groups, rows=sum(sizes)), sizes.count(0)
    # An empty group's weight is not read, but its gradient is written.
    moved = groups.elements(groups.count - (0 if is_wgrad else empty)) * dtype.itemsize
    extents = {"g": groups.count, "t": groups.rows, "n": groups.n, "k": groups.k}
    shapes = [[extents[letter] for letter in operand] for operand in FORMS[call.form]]
    sets = random_sets(list(zip(shapes, call.layout, strict=True)), dtype, card.device, moved)
    offs = torch.tensor(sizes, device=card.device).cumsum(0, dtype=torch.int32)
    calls = {
        OURS: [partial(torch_tcmm.grouped_mm, a, b, offs, **settings.options) for a, b in sets],
        PEER: [partial(torch._grouped_mm, a, b, offs) for a, b in sets],
    }

    with torch_tcmm.record() as products:
        result = calls[OURS][0]()
    depths = sizes if is_wgrad else shapes[0][-1:]
    require_same_lines(result, calls[PEER][0](), depths, settings.options.get("precision"))
    del result

    row = recorded_row(products)
    if dtype == torch.bfloat16:
        row.seconds = time_in_graphs(card, calls, settings.budget)
    else:  # The peer reads the offsets on the host, which a graph cannot hold
        first = {name: each[0] for name, each in calls.items()}
        row.seconds = alternate(card.seconds, first, settings.budget)
    row.flops, row.bytes = groups.dense(call.dtype).flops, moved
    row.memory_bound = row.flops < row.bytes * RIDGE[dtype.itemsize]
    row.figures = {"largest group": max(sizes), "empty": empty}
    return row
