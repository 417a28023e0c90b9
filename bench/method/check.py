"""Checks a result before it is timed: whole rows and whole columns, against an exact product."""

import statistics
from collections.abc import Mapping, Sequence

import torch

SAMPLED_LINES = 24
SAMPLED_MATRICES = 256
SMALLEST_SCALE = 0.1  # Of the median norm among the tensors that are compared

Lines = list[tuple[torch.Tensor, torch.Tensor]]  # Parts of a result, each with its exact values


class WrongResultError(Exception):
    pass


def sample(tensor: torch.Tensor, dim: int, count: int = SAMPLED_LINES) -> torch.Tensor:
    """At most `count` evenly spaced slices along `dim`, including the first and the last."""
    size = tensor.shape[dim]
    if size <= count:
        return tensor
    return tensor.index_select(
        dim, torch.arange(count, device=tensor.device) * (size - 1) // (count - 1)
    )


def require_close(result: torch.Tensor, exact: torch.Tensor, slack: float | torch.Tensor) -> None:
    """Allows each element one rounding to its dtype, plus `slack` for accumulation error."""
    if result.shape != exact.shape:
        raise WrongResultError(f"the shape is {tuple(result.shape)}, not {tuple(exact.shape)}")
    if result.is_floating_point() or result.is_complex():
        right = (result - exact).abs() <= torch.finfo(result.dtype).eps * exact.abs() + slack
    else:
        right = result == exact.to(result.dtype)
    if not right.all():
        raise WrongResultError(f"{int((~right).sum())} of {right.numel()} sampled values are wrong")


def require_near(
    ours: Mapping[str, torch.Tensor], theirs: Mapping[str, torch.Tensor], tolerance: float
) -> float:
    """Compares each tensor with a peer's by the norm, and returns the largest relative gap."""

    def norm(tensor: torch.Tensor) -> float:
        return float(torch.linalg.vector_norm(tensor, dtype=torch.float32))

    norms = {name: norm(tensor) for name, tensor in theirs.items()}
    # Some gradients, such as that of a key's bias, are zero but for rounding.
    floor = SMALLEST_SCALE * statistics.median(norms.values())
    gaps = {name: norm(ours[name] - theirs[name]) / max(norms[name], floor) for name in theirs}
    for name, gap in gaps.items():
        if not gap <= tolerance:
            raise WrongResultError(f"the {name} differs from PyTorch's by {gap:.2%}")
    return max(gaps.values())


def summation_slack(dtype: torch.dtype, k: int, precision: str | None = None) -> float:
    """A generous bound on the error of summing K products of standard normal values."""
    if precision == "tf32" and dtype in (torch.float32, torch.complex64):
        return float(2**-7 * (k + 8) ** 0.5)
    return (2**-47 if dtype == torch.float64 else 2**-18) * (k + 8)


def positive_slack(exact: torch.Tensor, k: int, precision: str | None = None) -> torch.Tensor:
    """The same for positive float32 values of any size, whose products may underflow."""
    relative = (k + 8) * 2**-23 + (2**-9 if precision == "tf32" else 0)
    return relative * exact + k * torch.finfo(torch.float32).tiny


def exact_product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.is_complex():
        return a.to(torch.complex128) @ b.to(torch.complex128)
    if a.is_floating_point():
        return a.double() @ b.double()
    # PyTorch has no integer matmul on CUDA.
    wide = b.long()
    return torch.stack([(row[..., None] * wide).sum(-2) for row in a.long().unbind(-2)], dim=-2)


def sampled_lines(
    result: torch.Tensor, a: torch.Tensor, b: torch.Tensor, addends: Sequence[torch.Tensor] = ()
) -> Lines:
    """Some rows, then some columns, of a result that should be `a @ b` plus the addends."""
    tensors = [result, a, b, *(addend.expand_as(result) for addend in addends)]
    for dim in range(a.dim() - 2):
        tensors = [sample(tensor, dim, SAMPLED_MATRICES) for tensor in tensors]
    result, a, b, *addends = tensors
    exact = {-2: exact_product(sample(a, -2), b), -1: exact_product(sample(b.mT, -2), a.mT).mT}
    return [
        (sample(result, dim), sum((sample(addend, dim) for addend in addends), product))
        for dim, product in exact.items()
    ]


def relative_error(lines: Lines) -> float:
    """The norm of the error over the norm of the exact values."""
    values, exact = (torch.cat([x.flatten() for x in side]) for side in zip(*lines, strict=True))
    return float((values - exact).norm() / exact.norm())


def check_product(
    result: torch.Tensor, a: torch.Tensor, b: torch.Tensor, precision: str | None = None
) -> None:
    slack = summation_slack(a.dtype, a.shape[-1], precision)
    for values, exact in sampled_lines(result, a, b):
        require_close(values, exact, slack)
