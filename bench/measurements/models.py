"""Whole models under `override()`, beside the same models on PyTorch's own kernels."""

import gc
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

import torch_tcmm
from bench.measurements.settings import Settings
from bench.measurements.workloads import Decoding, Training, drop_attention_mask, random_tokens
from bench.method.card import Call, Card
from bench.method.check import WrongResultError, require_near
from bench.method.compiled import COMPILED, add_compiled_peer
from bench.method.timing import alternate, time_in_graphs
from bench.report.results import OURS, PEAK, Row

Timer = Callable[[Mapping[str, Call]], dict[str, float]]

LOSS_STEPS = 100
LOSS_TOLERANCE = 0.01
LOGIT_TOLERANCE = 0.05  # Loose, because the two bf16 runs round at different points

CUBLAS_KERNEL = re.compile("gemm|gemv|nvjet|cublas|xmma|splitKreduce|dot_kernel", re.IGNORECASE)
ATTENTION_KERNEL = re.compile("flash|fmha|sdpa|attention", re.IGNORECASE)


def under_override(call: Call, settings: Settings) -> Any:
    with torch_tcmm.override(**settings.options):
        return call()


def require_same(call: Call, settings: Settings, tolerance: float) -> None:
    with torch.no_grad():
        ours, theirs = under_override(call, settings), call()
    require_near({"output": ours}, {"output": theirs}, tolerance)


def share_on_tcmm(call: Call) -> str:
    with torch_tcmm.record() as products:
        call()
    ours = sum(product.count for product in products if product.plan)
    return f"{ours} of {sum(product.count for product in products)} products on tcmm"


def measure_step(
    step: Callable[[Any], Any], model: Any, time: Timer, card: Card, settings: Settings
) -> Row:
    """The time and peak memory of `step(model)` on tcmm, on PyTorch and, if asked, compiled."""
    eager = partial(step, model)
    ours = partial(under_override, eager, settings)
    row = Row()

    def note_peak(name: str, call: Call) -> None:
        call()  # Warm-up: the first call allocates the optimizer's state, or compiles
        gc.collect()
        row.figures[f"{PEAK} {name}"] = card.peak_bytes(call) / 1e9

    def time_compiled(form: Any) -> dict[str, float]:
        drop_attention_mask(model)
        note_peak(COMPILED, partial(step, form))
        return time({OURS: ours, COMPILED: partial(step, form)})

    note_peak(OURS, ours)
    note_peak("torch", eager)
    row.seconds = time({OURS: ours, "torch": eager})
    if settings.compile:
        add_compiled_peer(row, model, time_compiled)
    return row


def measure_training(workload: Training, card: Card, settings: Settings) -> Row:
    trainer, tokens = workload.start(card.device)
    require_same(partial(trainer.loss, tokens), settings, LOSS_TOLERANCE)
    time = partial(alternate, card.seconds, budget=settings.budget)
    row = measure_step(partial(trainer.step, tokens), trainer.model, time, card, settings)
    if not trainer.step(tokens).isfinite():
        raise WrongResultError("the loss is no longer finite")
    return row


def measure_decoding(workload: Decoding, card: Card, settings: Settings) -> Row:
    def time(calls: Mapping[str, Call]) -> dict[str, float]:
        # The weights are larger than L2, so there is no need to rotate through sets of inputs.
        one_set = {name: [call] for name, call in calls.items()}
        return time_in_graphs(card, one_set, settings.budget)

    model, step = workload.start(card.device)
    require_same(partial(step, model), settings, LOGIT_TOLERANCE)
    return measure_step(step, model, time, card, settings)


def loss_curve(
    workload: Training, card: Card, form_of: Callable[[Any], Any] = lambda model: model
) -> list[float]:
    """Every call starts from the same weights, and sees the same batches."""
    trainer, tokens = workload.start(card.device)
    batches = random_tokens(trainer.model, LOSS_STEPS, *tokens.shape)
    form = form_of(trainer.model)
    return torch.stack([trainer.step(batch, form) for batch in batches]).tolist()


def compare_curves(ours: list[float], theirs: list[float], peer: str) -> Row:
    gaps = (torch.tensor(ours) / torch.tensor(theirs) - 1).abs()
    return Row(
        curves={OURS: ours, peer: theirs},
        figures={
            "first loss": theirs[0],
            "last tcmm": ours[-1],
            f"last {peer}": theirs[-1],
            "largest gap %": 100 * float(gaps.max()),
        },
        error="" if gaps.max() <= LOSS_TOLERANCE else "the loss strays from PyTorch's",
    )


def track_loss(workload: Training, card: Card, settings: Settings) -> Row:
    train = partial(loss_curve, workload, card)
    return compare_curves(under_override(train, settings), train(), "torch")


def is_cublas_product(kernel: str) -> bool:
    return bool(
        CUBLAS_KERNEL.search(kernel)
        and "tcmm" not in kernel
        and not ATTENTION_KERNEL.search(kernel)
    )


def find_cublas_products(workload: Training | Decoding, card: Card, settings: Settings) -> Row:
    """Fails if a profile of one step under `override()` still shows a cuBLAS GEMM.

    The step is also profiled without the override, to show that cuBLAS's kernels are recognised.
    """
    step: Call
    if isinstance(workload, Training):
        trainer, tokens = workload.start(card.device)
        step = partial(trainer.step, tokens)
    else:
        model, decode = workload.start(card.device)
        step = partial(decode, model)
    before = [t for name, t in card.kernel_seconds(step) if is_cublas_product(name)]
    kernels = card.kernel_seconds(partial(under_override, step, settings))
    ours = [t for name, t in kernels if "tcmm" in name]
    left = [name for name, _ in kernels if is_cublas_product(name)]
    row = Row(
        figures={
            "cuBLAS kernels before": len(before),
            "ms before": 1e3 * sum(before),
            "tcmm kernels": len(ours),
            "ms": 1e3 * sum(ours),
            "cuBLAS kernels left": len(left),
        }
    )
    if left:
        row.error = f"cuBLAS still runs {sorted(set(left))}"
    elif not before or not ours:
        row.error = "the profile shows no products"
    return row
