"""Random operands. Timing rotates through several sets, so that only small ones stay in L2."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch

from bench.shapes import Shape

ROTATION_BYTES = 160_000_000
MOST_SETS = 48
ALIGNMENT_BYTES = 512  # The alignment of an allocation by PyTorch on CUDA


def random_values(count: int, dtype: torch.dtype, device: str) -> torch.Tensor:
    """Standard normal values, or integers from the dtype's whole range."""
    if dtype.is_floating_point and dtype.itemsize == 1:
        return torch.randn(count, dtype=torch.bfloat16, device=device).to(dtype)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(count, dtype=dtype, device=device)
    bits = torch.randint(256, (count * dtype.itemsize,), dtype=torch.uint8, device=device)
    return bits.view(dtype)


def random_sets(
    tensors: Sequence[tuple[Sequence[int], str]],
    dtype: torch.dtype,
    device: str,
    bytes_of_set: int | None = None,
) -> list[tuple[torch.Tensor, ...]]:
    """Views into one random buffer. A tensor is given by its shape, and T if it is transposed.

    `bytes_of_set` is what a call on one set moves through L2, by default all of the set.
    """
    sizes = [math.prod(shape) for shape, _ in tensors]
    slots = [size + -size % (ALIGNMENT_BYTES // dtype.itemsize) for size in sizes]
    sets = min(math.ceil(ROTATION_BYTES / (bytes_of_set or sum(sizes) * dtype.itemsize)), MOST_SETS)
    buffer = random_values(sets * sum(slots), dtype, device).view(sets, -1)

    operands = []
    for slot, size, ((*batch, rows, columns), layout) in zip(
        buffer.split(slots, dim=1), sizes, tensors, strict=True
    ):
        if layout == "T":
            stack = slot[:, :size].view(sets, *batch, columns, rows).mT
        else:
            stack = slot[:, :size].view(sets, *batch, rows, columns)
        operands.append(stack.unbind())
    return list(zip(*operands, strict=True))


def operand_sets(
    shape: Shape, device: str, weights: int = 1, addend: bool = False
) -> list[tuple[torch.Tensor, ...]]:
    """Tuples of an `a`, `weights` different `b`s and any addend."""
    batch = (shape.batch,) if shape.batch > 1 else ()
    tensors = [((*batch, shape.m, shape.k), shape.layout[0])]
    tensors += [((*batch, shape.k, shape.n), shape.layout[1])] * weights
    tensors += [((*batch, shape.m, shape.n), "N")] * addend
    return random_sets(tensors, shape.torch_dtype, device)


def make_softmax(spread: float, *operands: torch.Tensor) -> None:
    for operand in operands:
        operand.copy_((spread * operand).softmax(-1))


def make_gaussian_kernel(dimensions: int, width: float, *operands: torch.Tensor) -> None:
    """Gives each square operand the same matrix, of standard normal points."""
    points = torch.randn(len(operands[0]), dimensions, device=operands[0].device)
    kernel = (torch.cdist(points, points).square_() / (-2 * width**2)).exp_()
    for operand in operands:
        operand.copy_(kernel)


# Each overwrites normal operands with positive values that span many powers of two in every line.
POSITIVE_DATA: dict[str, Callable[..., None]] = {
    "softmax": partial(make_softmax, 4),
    "peaked": partial(make_softmax, 12),
    "kernel-3d": partial(make_gaussian_kernel, 3, 0.25),
    "kernel-64d": partial(make_gaussian_kernel, 64, 1),
}
