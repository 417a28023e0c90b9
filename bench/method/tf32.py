"""PyTorch's TF32 setting, which tcmm follows."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def pytorch_tf32(on: bool) -> Iterator[None]:
    """Turns it on for a block, or leaves it alone."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    if on:
        matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        if on:
            matmul.fp32_precision = before
