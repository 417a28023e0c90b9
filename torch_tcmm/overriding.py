"""Runs PyTorch's own CUDA products on tcmm."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from torch_tcmm._library import ops

_NOT_IN_A_GRAPH = (
    "tcmm: override(), enable() and disable() change the process's state, which a compiled graph "
    "cannot hold. Call them outside the compiled function, or use torch_tcmm.convert on the model."
)

_enabled_ticket: int | None = None


def _run_untraced(operator: Any, *arguments: object) -> Any:
    # torch.compile runs an operator once while it traces, which would begin an override twice.
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.graph_break(msg=_NOT_IN_A_GRAPH)
        operator = torch.compiler.disable(operator)
    return operator(*arguments)


@contextmanager
def override(
    *, precision: str | None = None, kernel: str | None = None, batch_invariant: bool | None = None
) -> Iterator[None]:
    """While this is active, PyTorch's own CUDA products run on tcmm, on all threads.

    It covers ``mm``, ``bmm``, ``addmm``, ``baddbmm``, ``addbmm``, ``mv``, ``addmv``, ``dot``,
    ``vdot``, ``linear``, ``grouped_mm``, ``scaled_mm`` and ``_int_mm``, and so ``@`` and
    ``einsum``. What tcmm cannot serve or speed up goes to PyTorch unchanged; under
    ``batch_invariant`` nothing does. Keep ``backward()`` inside it.

    It cannot tell an output head from another layer, so ``precision="fp8"`` reaches that too.

    The options also reach converted layers and direct calls that leave them at ``None``. Overrides
    nest, and an inner one inherits the options that it does not set.
    """
    ticket = _run_untraced(ops._begin_override, precision, kernel, batch_invariant)
    try:
        yield
    finally:
        _run_untraced(ops._end_override, ticket)


def enable(
    *, precision: str | None = None, kernel: str | None = None, batch_invariant: bool | None = None
) -> None:
    """Begins an ``override`` that lasts until ``disable``. A second call replaces the first."""
    global _enabled_ticket
    # Begun first, so that a misspelt option leaves the earlier call in force.
    ticket = _run_untraced(ops._begin_override, precision, kernel, batch_invariant)
    disable()
    _enabled_ticket = ticket


def disable() -> None:
    """Ends ``enable``, if it is in force. Blocks under ``override`` go on."""
    global _enabled_ticket
    if _enabled_ticket is not None:
        _run_untraced(ops._end_override, _enabled_ticket)
        _enabled_ticket = None
