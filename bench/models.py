"""Whole models under `override()`, beside the same models on PyTorch's own kernels."""

import re
from functools import partial
from typing import Any

import torch

import torch_tcmm
from bench.card import Call, Card
from bench.check import WrongResultError
from bench.results import OURS, Row
from bench.settings import Settings
from bench.timing import alternate, time_in_graphs
from bench.workloads import Decoding, Training, random_tokens

LOSS_STEPS = 100
LOSS_TOLERANCE = 0.01
LOGIT_TOLERANCE = 0.05  # Two bf16 runs that round in different places

CUBLAS_KERNEL = re.compile("gemm|gemv|nvjet|cublas|xmma|splitKreduce|dot_kernel", re.IGNORECASE)
ATTENTION_KERNEL = re.compile("flash|fmha|sdpa|attention", re.IGNORECASE)


def under_override(call: Call, settings: Settings) -> Any:
    with torch_tcmm.override(**settings.options):
        return call()


def candidates(step: Any, model: Any, settings: Settings) -> dict[str, Call]:
    """`step(model)` on tcmm, on PyTorch, and perhaps compiled."""
    eager = partial(step, model)
    calls: dict[str, Call] = {OURS: partial(under_override, eager, settings), "torch": eager}
    if settings.compile:
        torch.compiler.reset()
        calls["torch.compile"] = partial(step, torch.compile(model, dynamic=False))
    return calls


def require_same(call: Call, settings: Settings, tolerance: float) -> None:
    with torch.no_grad():
        ours, theirs = under_override(call, settings).float(), call().float()
    gap = float((ours - theirs).norm() / theirs.norm())
    if not gap <= tolerance:
        raise WrongResultError(f"the output differs from PyTorch's by {gap:.2%}")


def peak_memory(card: Card, calls: dict[str, Call]) -> dict[str, float]:
    for call in calls.values():
        call()  # Compiles, and makes the optimizer's state
    return {f"peak GB {name}": card.peak_bytes(call) / 1e9 for name, call in calls.items()}


def measure_training(workload: Training, card: Card, settings: Settings) -> Row:
    trainer, tokens = workload.start(card.device)
    require_same(partial(trainer.loss, tokens), settings, LOSS_TOLERANCE)
    calls = candidates(partial(trainer.step, tokens), trainer.model, settings)
    figures = peak_memory(card, calls)
    seconds = alternate(card.seconds, calls, settings.budget)
    if not trainer.step(tokens).isfinite():
        raise WrongResultError("the loss is no longer finite")
    return Row(seconds=seconds, figures=figures)


def measure_decoding(workload: Decoding, card: Card, settings: Settings) -> Row:
    model, step = workload.start(card.device)
    require_same(partial(step, model), settings, LOGIT_TOLERANCE)
    calls = candidates(step, model, settings)
    figures = peak_memory(card, calls)
    one_set = {name: [call] for name, call in calls.items()}  # The weights alone overflow L2
    return Row(seconds=time_in_graphs(card, one_set, settings.budget), figures=figures)


def track_loss(workload: Training, card: Card, settings: Settings) -> Row:
    """Trains twice from the same weights on the same batches."""

    def train() -> list[float]:
        trainer, tokens = workload.start(card.device)
        batches = random_tokens(trainer.model, LOSS_STEPS, *tokens.shape)
        return torch.stack([trainer.step(batch) for batch in batches]).tolist()

    ours, theirs = under_override(train, settings), train()
    gaps = (torch.tensor(ours) / torch.tensor(theirs) - 1).abs()
    return Row(
        curves={OURS: ours, "torch": theirs},
        figures={
            "first loss": theirs[0],
            "last tcmm": ours[-1],
            "last torch": theirs[-1],
            "largest gap %": 100 * float(gaps.max()),
        },
        error="" if gaps.max() <= LOSS_TOLERANCE else "the loss strays from PyTorch's",
    )


def is_cublas_product(kernel: str) -> bool:
    return bool(
        CUBLAS_KERNEL.search(kernel)
        and "tcmm" not in kernel
        and not ATTENTION_KERNEL.search(kernel)
    )


def find_cublas_products(workload: Training | Decoding, card: Card, settings: Settings) -> Row:
    """Profiles one step. The same step without the override shows that the search can succeed."""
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
