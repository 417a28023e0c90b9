"""`torch.compile(backend="tcmm")` and `linear_cross_entropy`, beside stock torch.compile."""

import gc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from bench.measurements.models import LOSS_TOLERANCE, compare_curves, loss_curve, share_on_tcmm
from bench.measurements.programs import (
    CrossEntropy,
    Form,
    Program,
    Workload,
    returning_only_loss,
    start_program,
)
from bench.measurements.settings import Settings
from bench.measurements.workloads import LOSS, Decoding, Training
from bench.method.card import Call, Card
from bench.method.check import require_near
from bench.method.cold import cache_folder, caching_in, cold_seconds, compile_side_by_side
from bench.method.compiled import COMPILED, add_further_peer, forgetting_graphs
from bench.method.timing import alternate, time_in_graphs
from bench.report.results import COMPILING, OURS, PEAK, Row

AUTOTUNED = "max-autotune"


def compiled_form(name: str, workload: Workload, settings: Settings, function: Form) -> Form:
    keywords: dict[str, Any] = {}
    if name == OURS:
        options = {f"tcmm.{option}": value for option, value in settings.options.items()}
        keywords = {"backend": "tcmm", "options": options or None}
    elif name == AUTOTUNED:
        # Decoding is timed in a CUDA graph, which cannot hold Inductor's own.
        keywords = {"mode": f"{name}-no-cudagraphs" if isinstance(workload, Decoding) else name}
    form: Form = torch.compile(function, dynamic=False, **keywords)
    return form


def step_of(name: str, workload: Workload, settings: Settings, program: Program) -> Call:
    if name == OURS and program.direct:
        return partial(program.step, partial(program.direct, **settings.options))
    return partial(program.step, compiled_form(name, workload, settings, program.function_of(name)))


def first_step(name: str, workload: Workload, settings: Settings, card: Card) -> Call:
    return step_of(name, workload, settings, start_program(workload, card.device))


def compile_cold(
    workloads: Sequence[Workload],
    labels: list[str],
    card: Card,
    settings: Settings,
    keep: bool = False,
) -> None:
    """Fills the caches of the rows so labelled. `keep` spares those that are full."""
    if not settings.jobs:
        return
    # max-autotune compiles apart, or it would slow whichever of the other two it overlapped.
    for names in [(COMPILED, OURS), *[(AUTOTUNED,)] * settings.compile]:
        # One candidate after another, so that a large model is seldom on the GPU twice
        jobs = {
            cache_folder(str(workload), name): partial(first_step, name, workload, settings)
            for name in names
            for workload in workloads
            if str(workload) in labels and not (name == OURS and isinstance(workload, CrossEntropy))
        }
        wanted = {path: job for path, job in jobs.items() if not (keep and cold_seconds(path))}
        compile_side_by_side(wanted, card, settings.jobs)


def compile_missing(
    workloads: Sequence[Workload], labels: list[str], card: Card, settings: Settings
) -> None:
    """For rows that report no times, and can use the caches of those that do."""
    compile_cold(workloads, labels, card, replace(settings, compile=False), keep=True)


@forgetting_graphs()
def measure_compiled(workload: Workload, card: Card, settings: Settings) -> Row:
    program = start_program(workload, card.device)
    compiling = {}

    def ready(name: str) -> Call:
        step = step_of(name, workload, settings, program)
        folder = cache_folder(str(workload), name)
        with caching_in(folder):
            step()
        if settings.jobs and (seconds := cold_seconds(folder)):
            compiling[f"{COMPILING} {name}"] = seconds
        return step

    def time(steps: Mapping[str, Call]) -> dict[str, float]:
        # The operands are larger than L2, so there is no need to rotate through sets of inputs.
        if isinstance(workload, Decoding):
            one_set = {name: [step] for name, step in steps.items()}
            return time_in_graphs(card, one_set, settings.budget)
        return alternate(card.seconds, steps, settings.budget)

    def time_autotuned() -> dict[str, float]:
        step = ready(AUTOTUNED)
        step()  # The second call records its CUDA graphs
        return time({OURS: steps[OURS], AUTOTUNED: step})

    steps = {name: ready(name) for name in (OURS, COMPILED)}
    row = compare_steps(steps, program.tolerance, card)
    row.seconds = time(steps)
    row.config = share_on_tcmm(steps[OURS])
    if settings.compile:
        add_further_peer(row, AUTOTUNED, time_autotuned)
    row.figures |= compiling
    return row


def compare_steps(steps: Mapping[str, Call], tolerance: float, card: Card) -> Row:
    """Checks the first step's results against the second's, and notes each one's peak memory."""
    ours, theirs, *_ = steps.values()
    row = Row(figures={"largest gap %": 100 * require_agreement(ours(), theirs(), tolerance)})
    gc.collect()
    for name, step in steps.items():
        row.figures[f"{PEAK} {name}"] = card.peak_bytes(step) / 1e9
    return row


def require_agreement(
    ours: dict[str, torch.Tensor], theirs: dict[str, torch.Tensor], tolerance: float
) -> float:
    """Returns the largest gap of a gradient or an output. The loss has a tighter bound."""
    if LOSS in theirs:
        require_near({LOSS: ours.pop(LOSS)}, {LOSS: theirs.pop(LOSS)}, LOSS_TOLERANCE)
    return require_near(ours, theirs, tolerance)


def track_compiled_loss(workload: Training, card: Card, settings: Settings) -> Row:
    @forgetting_graphs()
    def train(name: str) -> list[float]:
        compile_as = partial(compiled_form, name, workload, settings)
        with caching_in(cache_folder(str(workload), name)):
            return loss_curve(workload, card, lambda model: compile_as(returning_only_loss(model)))

    return compare_curves(train(OURS), train(COMPILED), COMPILED)
