"""Times one product beside its dtype's peer: torch.matmul, torch._int_mm or CuPy."""

from functools import partial
from typing import Any

import torch

import torch_tcmm
from bench.measurements.settings import Settings
from bench.method.card import Call, Card
from bench.method.check import check_product
from bench.method.inputs import operand_sets
from bench.method.timing import HOST_CALLS_IN_LOOP, alternate, loop_on_host, time_in_graphs
from bench.report.results import OURS, Row
from bench.shapes import Shape

# The H100's roofline ridge point in FLOPs per byte, by element size. Below it, a product is
# memory-bound.
RIDGE = {1: 520, 2: 260, 4: 22, 8: 22}


def row_of_plan(plan: torch_tcmm.Plan) -> Row:
    split = f"/k{plan.split_k}" if plan.split_k > 1 else ""
    copies = "".join(f"+copy_{name}" for name in plan.copies)
    return Row(family=plan.kernel, config=f"{plan.config}{split}{copies}")


def planned_row(a: torch.Tensor, b: torch.Tensor, options: dict[str, Any]) -> Row:
    return row_of_plan(torch_tcmm.explain(a, b, **options))


def time_beside_cupy(card: Card, ours: partial[Any], budget: float) -> dict[str, float]:
    """Uses no CUDA graph, as CuPy's allocator ignores capture, so it suits only large products."""
    import cupy

    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        peer = partial(cupy.matmul, *map(cupy.from_dlpack, ours.args))
        peer()  # Compiles its kernel
        return alternate(card.seconds, {OURS: ours, "CuPy": peer}, budget)


def measure_product(shape: Shape, card: Card, settings: Settings) -> Row:
    options = dict(settings.options)
    if shape.dtype == "int8":
        options["out_dtype"] = torch.int32
    sets = operand_sets(shape, card.device)
    ours = [partial(torch.ops.tcmm.matmul, a, b, **options) for a, b in sets]
    a, b = sets[0]
    check_product(ours[0](), a, b, options.get("precision"))

    row = planned_row(a, b, options)
    row.flops, row.bytes = shape.flops, shape.bytes_moved(options.get("out_dtype", a.dtype))
    row.memory_bound = row.flops < row.bytes * RIDGE[a.itemsize]
    if a.is_floating_point() or shape.dtype == "int8":
        name, peer = (
            ("torch", torch.matmul) if a.is_floating_point() else ("_int_mm", torch._int_mm)
        )
        candidates = {OURS: ours, name: [partial(peer, *operands) for operands in sets]}
        row.seconds = time_in_graphs(card, candidates, settings.budget)
    else:
        row.seconds = time_beside_cupy(card, ours[0], settings.budget)
    return row


def measure_host_time(form: str, shape: Shape, card: Card, settings: Settings) -> Row:
    """The wall time of an eager call, on a product so small that the GPU waits for the host."""
    a, b = operand_sets(shape, card.device)[0]

    def time_ours() -> float:
        if form == "override":
            with torch_tcmm.override(**settings.options):
                return loop_on_host(card, torch.matmul, a, b)
        function = torch.ops.tcmm.matmul if form == "operator" else torch_tcmm.matmul
        return loop_on_host(card, partial(function, **settings.options), a, b)

    check_product(torch.ops.tcmm.matmul(a, b, **settings.options), a, b)
    row = planned_row(a, b, settings.options)
    loops: dict[str, Call] = {
        OURS: time_ours,
        "torch": partial(loop_on_host, card, torch.matmul, a, b),
    }
    row.seconds = alternate(
        lambda turns: [loop() for loop in turns], loops, settings.budget / HOST_CALLS_IN_LOOP
    )
    return row
