"""Trains a small transformer under `convert(precision="fp8")`, and again in bf16."""

import statistics

import torch

import torch_tcmm
from bench.measurements.fp8_layers import IN_FP8, count_in_fp8
from bench.measurements.settings import Settings
from bench.measurements.workloads import Training
from bench.method.card import Card
from bench.report.results import OURS, Row

STEPS = 300
LAST_STEPS = 20  # Their mean is compared, since single steps part as soon as the weights do
TOLERANCE = 0.02
LEARNING_RATE = 5e-4
WORDS = 256  # Few enough for their successors to be learnt in that many steps
SUCCESSORS = 16


def chained_tokens(vocabulary: int, *size: int, device: str) -> torch.Tensor:
    """Each token is one of a few successors of the last token, or of the one before it.

    Independent tokens would be learnt by the output head alone, which stays in bf16.
    """
    first_successor = torch.randint(vocabulary, (2, vocabulary), device=device)
    tokens = torch.randint(vocabulary, size, device=device)
    offsets = (SUCCESSORS ** torch.rand(size, device=device)).long()
    sources = torch.randint(2, size, device=device)
    for place in range(2, size[-1]):
        source = sources[..., place]
        parent = torch.where(source == 0, tokens[..., place - 1], tokens[..., place - 2])
        tokens[..., place] = (first_successor[source, parent] + offsets[..., place]) % vocabulary
    return tokens


def track_fp8_loss(workload: Training, card: Card, settings: Settings) -> Row:
    row = Row()
    for name in (OURS, "bf16"):
        trainer, tokens = workload.start(card.device)  # Seeds the weights and the batches
        trainer.optimizer.param_groups[0]["lr"] = LEARNING_RATE
        vocabulary = min(trainer.model.config.vocab_size, WORDS)
        batches = chained_tokens(vocabulary, STEPS, *tokens.shape, device=card.device)
        if name == OURS:
            torch_tcmm.convert(trainer.model, **settings.options)
            with torch_tcmm.record() as products:
                trainer.gradients(tokens)
            row.figures[IN_FP8] = count_in_fp8(products)
        row.curves[name] = torch.stack([trainer.step(batch) for batch in batches]).tolist()
        row.figures[f"last {name}"] = statistics.fmean(row.curves[name][-LAST_STEPS:])

    ours, theirs = (torch.tensor(curve) for curve in row.curves.values())
    row.figures["first loss"] = float(theirs[0])
    row.figures["largest gap %"] = 100 * float((ours / theirs - 1).abs().max())
    if products and not row.figures[IN_FP8]:
        row.error = "no product ran in fp8"
    elif not abs(row.figures[f"last {OURS}"] / row.figures["last bf16"] - 1) <= TOLERANCE:
        row.error = "the loss strays from bf16's"
    return row
