"""For each workload of the `compiled` group: what torch.compile is given, and the step on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

import torch_tcmm
from bench.measurements.encoders import BertInference, VitTraining
from bench.measurements.models import LOGIT_TOLERANCE
from bench.measurements.workloads import (
    Decoding,
    Trainer,
    Training,
    drop_attention_mask,
    loss_and_gradients,
    twin_of,
    with_experts,
)
from bench.report.results import OURS

Form = Callable[..., Any]

GRADIENT_TOLERANCE = 0.1  # For each parameter: the two runs round differently in every layer
ROUTED_TOLERANCE = 0.3  # Rounding also sends some tokens to another expert
FP8_TOLERANCE = 0.3  # Each product on the way to a gradient adds 0.037
CROSS_ENTROPY_TOLERANCE = 0.02
LOGIT_SPREAD = 3  # A flatter softmax would vanish in the gradients beside the target's term


@dataclass(frozen=True)
class Program:
    function: Form
    step: Callable[[Form], dict[str, torch.Tensor]]  # Takes a form of `function`; names its results
    tolerance: float
    direct: Form | None = None  # tcmm's form, if it is not the compiled one
    adapted: Form | None = None  # What tcmm's backend is given, if not `function`

    def function_of(self, name: str) -> Form:
        return self.adapted if self.adapted and name == OURS else self.function


class OnlyLoss(NamedTuple):
    loss: torch.Tensor


def returning_only_loss(model: Any) -> Form:
    drop_attention_mask(model)
    return lambda inputs, labels: OnlyLoss(model(inputs, labels=labels).loss)


class TrainingWithLogits(Training):
    """Compiles the model itself, whose output holds the logits too."""

    def __str__(self) -> str:
        return f"{super().__str__()} with logits"


class Fp8Training(Training):
    """For a suite whose options hold `precision="fp8"`. Its name gives it caches of its own."""

    def __str__(self) -> str:
        return f"{super().__str__()} fp8"


class ExpertTraining(Training):
    """A mixture of experts. tcmm's side also has `experts_implementation="tcmm"`."""

    def program(self, device: str) -> Program:
        trainer, tokens = self.start(device)
        # Attention's mean would swamp the small embeddings of a new model, and send every token
        # to the same few experts.
        torch.nn.init.normal_(trainer.model.get_input_embeddings().weight)
        program = training(trainer, tokens)
        adapted = returning_only_loss(with_experts(trainer.model, OURS))
        return replace(program, tolerance=ROUTED_TOLERANCE, adapted=adapted)


class Int4Decoding(Decoding):
    """tcmm's side has int4 weights, other than its head."""

    def __str__(self) -> str:
        return f"{super().__str__()} int4"

    def program(self, device: str) -> Program:
        model, infer = self.start(device)
        quantized = torch_tcmm.quantize(twin_of(model), "int4")
        # The peer gets the rounded weights, so that the check is as tight as any other model's.
        for name, layer in quantized.named_modules():
            if isinstance(layer, torch_tcmm.nn.QuantizedLinear):
                model.get_submodule(name).weight.copy_(layer.dequantize())
        return replace(inference(model, infer), adapted=quantized)


def stock_cross_entropy(x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor) -> Any:
    return F.cross_entropy(F.linear(x, weight).float(), target)


@dataclass(frozen=True)
class CrossEntropy:
    tokens: int
    width: int
    vocabulary: int

    def __str__(self) -> str:
        return f"cross-entropy {self.tokens}x{self.width}x{self.vocabulary}"

    def start(self, device: str) -> Program:
        torch.manual_seed(0)
        normal = partial(torch.randn, dtype=torch.bfloat16, device=device)
        # Parameters, so that max-autotune's CUDA graphs do not copy them in every step
        x = torch.nn.Parameter(normal(self.tokens, self.width))
        scale = LOGIT_SPREAD * self.width**-0.5
        weight = torch.nn.Parameter(normal(self.vocabulary, self.width).mul_(scale))
        target = torch.randint(self.vocabulary, (self.tokens,), device=device)
        return Program(
            stock_cross_entropy,
            lambda form: loss_and_gradients(form(x, weight, target), {"x": x, "weight": weight}),
            CROSS_ENTROPY_TOLERANCE,
            torch_tcmm.linear_cross_entropy,
        )


Workload = Training | VitTraining | BertInference | Decoding | CrossEntropy


def training(trainer: Trainer, inputs: torch.Tensor, logits: bool = False) -> Program:
    drop_attention_mask(trainer.model)
    function = trainer.model if logits else returning_only_loss(trainer.model)
    return Program(function, partial(trainer.gradients, inputs), GRADIENT_TOLERANCE)


def inference(model: Any, infer: Callable[[Form], torch.Tensor]) -> Program:
    drop_attention_mask(model)
    return Program(model, lambda form: {"output": infer(form)}, LOGIT_TOLERANCE)


def start_program(workload: Workload, device: str) -> Program:
    if isinstance(workload, CrossEntropy):
        return workload.start(device)
    if isinstance(workload, ExpertTraining | Int4Decoding):
        return workload.program(device)
    if isinstance(workload, Fp8Training):
        return replace(training(*workload.start(device)), tolerance=FP8_TOLERANCE)
    if isinstance(workload, Training):
        return training(*workload.start(device), logits=isinstance(workload, TrainingWithLogits))
    if isinstance(workload, VitTraining):
        return training(*workload.trainer_and_images(device))
    return inference(*workload.start(device)[:2])
