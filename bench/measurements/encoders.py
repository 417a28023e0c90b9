"""BERT-base and ViT-B in float32 under `override()`, with PyTorch's TF32 setting off or on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from bench.measurements.models import measure_step, require_same, share_on_tcmm, under_override
from bench.measurements.settings import Settings
from bench.measurements.workloads import Trainer, build_model, random_tokens
from bench.method.card import Call, Card
from bench.method.tf32 import pytorch_tf32
from bench.method.timing import alternate
from bench.report.results import Row

TOLERANCE = 0.01

# A model; the step that is timed, on it or on its compiled form; and the result that is checked
Started = tuple[Any, Callable[[Any], torch.Tensor], Call]


@dataclass(frozen=True)
class BertInference:
    batch: int
    length: int
    half: bool = False

    def __str__(self) -> str:
        return f"BERT-base inference{' float16' * self.half} {self.batch}x{self.length}"

    def start(self, device: str) -> Started:
        dtype = torch.float16 if self.half else torch.float32
        model = build_model("bert", dtype, device, "AutoModel")
        model.eval().requires_grad_(False)
        tokens = random_tokens(model, self.batch, self.length)

        def step(form: Any) -> Any:
            return form(tokens).last_hidden_state

        return model, step, partial(step, model)


@dataclass(frozen=True)
class VitTraining:
    batch: int
    autocast: bool = False

    def __str__(self) -> str:
        return f"ViT-B training{' autocast' * self.autocast}, batch {self.batch}"

    def trainer_and_images(self, device: str) -> tuple[Trainer, torch.Tensor]:
        model = build_model("vit", torch.float32, device, "AutoModelForImageClassification")
        config = model.config
        size = (self.batch, config.num_channels, config.image_size, config.image_size)
        images = torch.randn(size, device=device)
        labels = torch.randint(config.num_labels, (self.batch,), device=device)
        return Trainer(model, self.autocast, labels), images

    def start(self, device: str) -> Started:
        trainer, images = self.trainer_and_images(device)

        @torch.enable_grad()
        def gradients() -> torch.Tensor:
            _, *parts = trainer.gradients(images).values()
            return torch.cat([part.flatten() for part in parts])

        return trainer.model, partial(trainer.step, images), gradients


def measure_encoder(
    tf32: bool, workload: BertInference | VitTraining, card: Card, settings: Settings
) -> Row:
    model, step, result = workload.start(card.device)
    with pytorch_tf32(tf32):
        require_same(result, settings, TOLERANCE)
        share = share_on_tcmm(partial(under_override, partial(step, model), settings))
        time = partial(alternate, card.seconds, budget=settings.budget)
        row = measure_step(step, model, time, card, settings)
    row.config = share
    return row
