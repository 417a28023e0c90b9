"""Gives the logits that a compiled graph returns their gradient back, outside the graph.

AOTAutograd feeds zeros to each output that the loss did not use. Inside the graph, every step would
write a gradient of the logits' size and multiply by it. Out here that runs only if they are used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional


@dataclass(frozen=True)
class ReturnedLogits:
    places: list[int]  # Among the graph's outputs
    operands: slice  # Outputs that were appended: x, the weight, and the bias if there is one
    dtype: torch.dtype  # That the layer ran in
    softcap: float | None


def with_gradients(compiled: Callable[..., Any], returned: list[ReturnedLogits]) -> Any:
    first_appended = min(logits.operands.start for logits in returned)

    def run(*arguments: Any) -> tuple[Any, ...]:
        outputs = list(compiled(*arguments))
        for logits in returned:
            # In a list, since autograd would make a view of a tensor that is passed in and out.
            values = [outputs[logits.places[0]]]
            attached = _Logits.apply(values, logits, *outputs[logits.operands])
            for place in logits.places:
                outputs[place] = attached
        return tuple(outputs[:first_appended])

    return run


class _Logits(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: list[Tensor], logits: ReturnedLogits, *operands: Tensor
    ) -> Tensor:
        ctx.dtype, ctx.softcap = logits.dtype, logits.softcap
        ctx.save_for_backward(*operands)
        return values[0].detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, *bias = (operand.to(ctx.dtype) for operand in ctx.saved_tensors)
        grad = grad.reshape(*x.shape[:-1], len(weight))
        if ctx.softcap:
            grad = grad * (1 - (functional.linear(x, weight, *bias) / ctx.softcap).tanh().square())
        rows = grad.reshape(-1, len(weight)).to(x.dtype)
        wants_x, wants_weight = ctx.needs_input_grad[2:4]
        return (
            None,
            None,
            (rows @ weight).view(x.shape) if wants_x else None,
            rows.T @ x.reshape(len(rows), -1) if wants_weight else None,
            *(rows.sum(0) for _ in bias),
        )
