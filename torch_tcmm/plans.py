"""Shows what the planner would do, without running anything."""

from dataclasses import dataclass

import torch

from torch_tcmm._library import ops


@dataclass(frozen=True)
class Plan:
    """How a product would run.

    Attributes:
        kernel: The kernel family.
        config: Its compiled configuration.
        precision: The mode that runs, which may differ from the one permitted.
        shape: Batch, M, N and K, once batches are folded.
        tile: M, N and K of a block's tile; zeros for cuBLAS.
        split_k: How many partial sums make an output element.
        copies: The operands that are copied first.
        workspace_bytes: Memory taken besides the output, copies included.
        reason: Why the planner chose this.
    """

    kernel: str
    config: str
    precision: str
    shape: tuple[int, ...]
    tile: tuple[int, ...]
    split_k: int
    copies: tuple[str, ...]
    workspace_bytes: int
    reason: str

    def __str__(self) -> str:
        batch, m, n, k = self.shape
        fields = {
            "kernel": self.kernel
            if self.config in ("", self.kernel)
            else f"{self.kernel} ({self.config})",
            "shape": f"batch {batch}, M {m}, N {n}, K {k}",
            "precision": self.precision,
            "tile": " x ".join(map(str, self.tile)) if any(self.tile) else "not tiled by tcmm",
            "split K": self.split_k if self.split_k > 1 else "none",
            "copies": ", ".join(self.copies) or "none",
            "workspace": f"{self.workspace_bytes:,} bytes",
            "reason": self.reason,
        }
        return "\n".join(f"{label:<10} {value}" for label, value in fields.items())


@dataclass(frozen=True)
class Configuration:
    """A compiled kernel. ``kernel=name`` forces it, given one of ``dtypes`` and ``precision``."""

    name: str
    family: str
    precision: str
    tile: tuple[int, ...]
    dtypes: tuple[torch.dtype, ...]


def explain(
    a: torch.Tensor,
    b: torch.Tensor,
    *,
    gpu: str | None = None,
    out_dtype: torch.dtype | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
    bias: torch.Tensor | None = None,
    activation: str | None = None,
    residual: torch.Tensor | None = None,
    up: torch.Tensor | None = None,
    c: torch.Tensor | None = None,
    beta: complex = 1,
    alpha: complex = 1,
    out: torch.Tensor | None = None,
) -> Plan:
    """Returns the plan that a call on ``a @ b`` would run, or raises as the call would.

    The epilogue's keywords are those of the operators: ``bias``, ``activation`` and ``residual``
    of ``linear``, whose ``b`` is ``weight.T``; ``c``, ``beta`` and ``alpha`` of ``addmm``, with
    ``out=c`` for ``addmm_``. For ``gated_linear``, ``b`` is ``gate_weight.T`` and ``up`` is
    ``up_weight.T``.

    Only shapes, strides, alignment and dtypes matter, so the tensors may be CPU or meta ones.
    ``gpu`` names a card that need not be present, such as ``"H100"``. The default is the operands'
    GPU, else the current one.
    """
    if bias is not None and c is not None:
        raise TypeError("explain() takes bias or c, not both: no operator adds the two")
    if out is not None and out_dtype not in (None, out.dtype):
        raise RuntimeError(f"tcmm: out_dtype is {out_dtype}, but out is {out.dtype}")
    if up is not None and activation is None:
        activation = "silu"
    options = (out_dtype, precision, kernel, batch_invariant)
    epilogue = (up, c if bias is None else bias, residual, out, activation, beta, alpha)
    family, config, mode, shape, tile, split_k, copies, workspace, reason = ops._explain(
        a, b, gpu, *options, *epilogue
    )
    return Plan(
        family, config, mode, tuple(shape), tuple(tile), split_k, tuple(copies), workspace, reason
    )


def configurations() -> list[Configuration]:
    """Returns the compiled configurations, for tests and tuning. Any release may change them."""
    summaries = map(ops._configuration, range(ops._configuration_count()))
    return [
        Configuration(
            name, family, precision, tuple(tile), tuple(getattr(torch, d) for d in dtypes)
        )
        for name, family, precision, tile, dtypes in summaries
    ]
