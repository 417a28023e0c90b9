"""Runs PyTorch's own CUDA products on tcmm."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from torch_tcmm._library import ops


def _run_untraced(operator: Any, *arguments: object) -> Any:
    # torch.compile runs an operator once while it traces, which would begin an override twice.
    if torch.compiler.is_dynamo_compiling():
        operator = torch.compiler.disable(operator)
    return operator(*arguments)


@contextmanager
def override(
    *, precision: str | None = None, kernel: str | None = None, batch_invariant: bool | None = None
) -> Iterator[None]:
    """While this is active, PyTorch's own CUDA products run on tcmm, on all threads.

    It covers ``mm``, ``bmm``, ``addmm``, ``baddbmm``, ``addbmm``, ``mv``, ``addmv``, ``dot`` and
    ``linear``, and so ``@`` and ``einsum``. What tcmm cannot serve goes to PyTorch unchanged, or
    raises under ``batch_invariant``. Keep ``backward()`` inside it.

    The options also reach converted layers and direct calls that leave them at ``None``. Overrides
    nest, and an inner one inherits the options that it does not set.
    """
    ticket = _run_untraced(ops._begin_override, precision, kernel, batch_invariant)
    try:
        yield
    finally:
        _run_untraced(ops._end_override, ticket)
