"""`experts_implementation="tcmm"`, beside the implementations that `transformers` has."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

import torch_tcmm
from bench.measurements.compiled import compare_steps
from bench.measurements.expert_layers import ExpertLayer
from bench.measurements.models import share_on_tcmm, under_override
from bench.measurements.programs import ExpertTraining, Form
from bench.measurements.settings import Settings
from bench.measurements.workloads import with_experts
from bench.method.card import Call, Card
from bench.method.cold import cache_folder, caching_in, compile_side_by_side
from bench.method.compiled import COMPILED, forgetting_graphs
from bench.method.timing import alternate, time_in_graphs
from bench.report.results import OURS, Row

SHIPPED = "as shipped"
GROUPED, BATCHED = "grouped_mm", "batched_mm"
LAYER_TOLERANCE = 0.03


def with_options(step: Call, settings: Settings) -> Call:
    """The layer takes no options of its own, so any come from an override."""
    return partial(under_override, step, settings) if settings.options else step


def compiled_peers(workload: ExpertLayer) -> dict[str, str]:
    """Each one's name, and its implementation."""
    if workload.use == "decode":
        return {f"compiled {name}": name for name in (GROUPED, BATCHED)}
    return {COMPILED: GROUPED}


def compiled_layer(layer: Any, implementation: str) -> Form:
    form: Form = torch.compile(with_experts(layer, implementation), dynamic=False)
    return form


def cache_of(workload: ExpertLayer, implementation: str) -> Path:
    """A model's rows share a process, as starting one takes longer than compiling a layer."""
    return cache_folder(workload.model, workload.use, implementation)


def first_steps(workloads: list[ExpertLayer], implementation: str, card: Card) -> Call:
    @forgetting_graphs()
    def first_step(workload: ExpertLayer) -> None:
        layer, (step, *_) = workload.start(card.device)
        step(compiled_layer(layer, implementation))

    return lambda: list(map(first_step, workloads))


def compile_layers(
    workloads: Sequence[ExpertLayer], labels: list[str], card: Card, settings: Settings
) -> None:
    """Fills the caches of the rows so labelled."""
    chosen = defaultdict(list)
    for workload in workloads:
        for implementation in compiled_peers(workload).values():
            if str(workload) in labels:
                chosen[cache_of(workload, implementation), implementation].append(workload)
    jobs = {folder: partial(first_steps, rows, name) for (folder, name), rows in chosen.items()}
    if settings.jobs:
        compile_side_by_side(jobs, card, settings.jobs)


@forgetting_graphs()
def measure_layer(workload: ExpertLayer, card: Card, settings: Settings) -> Row:
    card.release_memory()  # batched_mm copies gigabytes, and a capture cannot free what is cached
    layer, steps = workload.start(card.device)
    peers = {}
    for name, implementation in compiled_peers(workload).items():
        form = compiled_layer(layer, implementation)
        try:
            with caching_in(cache_of(workload, implementation)):
                steps[0](form)
            peers[name] = form
        except torch.OutOfMemoryError:
            if implementation != BATCHED:
                raise
    forms = {OURS: with_experts(layer, OURS), **peers, SHIPPED: with_experts(layer, GROUPED)}
    calls: dict[str, list[Call]] = {
        name: [partial(step, form) for step in steps] for name, form in forms.items()
    }
    calls[OURS] = [with_options(call, settings) for call in calls[OURS]]
    first = {name: each[0] for name, each in calls.items()}

    row = compare_steps(first, LAYER_TOLERANCE, card)
    if workload.use == "decode":
        seconds = time_in_graphs(card, calls, settings.budget)
    else:  # The weights are larger than L2
        seconds = alternate(card.seconds, first, settings.budget)
    row.seconds = {OURS: seconds[OURS], COMPILED: min(seconds[name] for name in peers)} | seconds
    with torch_tcmm.record() as products:
        first[OURS]()
    row.config = " ".join(sorted({product.kernel for product in products}))
    row.flops = workload.flops
    return row


def measure_eager_model(workload: ExpertTraining, card: Card, settings: Settings) -> Row:
    """Only the experts run on tcmm."""
    program = workload.program(card.device)
    steps: dict[str, Call] = {
        OURS: with_options(partial(program.step, program.function_of(OURS)), settings),
        SHIPPED: partial(program.step, program.function),
    }
    row = compare_steps(steps, program.tolerance, card)
    row.seconds = alternate(card.seconds, steps, settings.budget)
    row.config = share_on_tcmm(steps[OURS])
    return row
