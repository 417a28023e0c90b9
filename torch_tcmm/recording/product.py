"""One distinct product of a recording, in a reader's words."""

import math
from dataclasses import dataclass, field

import torch

from torch_tcmm.plans import Plan
from torch_tcmm.recording.call import DIRECT, Call, Layout

PRODUCT_COLUMNS = ("count", "operator", "a @ b", "dtype", "layout", "epilogue", "kernel")


@dataclass
class Product:
    """The calls that were alike in all of these.

    Attributes:
        operator: ATen's operator, such as ``"aten::addmm"``, or ``"tcmm"`` for a direct call.
        shapes: Those of ``a`` and ``b``.
        dtype: The operands'.
        layout: For each operand, N if it is row-major, T if column-major, and S if neither.
        epilogue: What the call does besides multiplying, such as ``("bias", "gelu")``.
        plan: How tcmm ran it, or None if PyTorch did.
        reason: Why that kernel ran it, or why PyTorch did.
        count: How often it ran.
    """

    operator: str
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    dtype: torch.dtype
    layout: str
    epilogue: tuple[str, ...]
    plan: Plan | None
    reason: str
    count: int
    _call: Call = field(repr=False)

    @classmethod
    def of(cls, call: Call) -> "Product":
        a, b = call.tensors["a"], call.tensors["b"]
        return cls(
            operator=call.operator,
            shapes=(a.sizes, b.sizes),
            dtype=a.dtype,
            layout=_order(a) + _order(b),
            epilogue=_epilogue(call),
            plan=call.plan,
            reason=call.plan.reason if call.plan else call.why_pytorch.removeprefix("tcmm: "),
            count=0,
            _call=call,
        )

    @property
    def kernel(self) -> str:
        """The configuration that ran it, such as ``"wgmma_128x256"``, or ``"PyTorch"``."""
        return self.plan.config if self.plan else "PyTorch"

    def _identity(self) -> tuple[object, ...]:
        """Calls that differ only in what changes neither the table nor the plan count as one."""
        call = self._call
        settings = (call.device, call.pytorch_tf32, call.precision, call.batch_invariant)
        return (*self._cells()[1:], self.plan, self.reason, *settings)

    def _work(self) -> int:
        """About its multiply-adds, to put the products that matter first."""
        a, b = self.shapes
        by_a, by_b = math.prod(a) * math.prod(b[1:][-1:]), math.prod(b) * math.prod(a[-2:-1])
        return self.count * max(by_a, by_b)

    def _cells(self) -> tuple[str, ...]:
        """A cell for each of PRODUCT_COLUMNS."""
        return (
            f"{self.count:,}",
            self.operator.removeprefix("aten::"),
            " @ ".join("x".join(map(str, shape)) for shape in self.shapes),
            _dtype_name(self.dtype),
            self.layout,
            ", ".join(self.epilogue) or "-",
            self.kernel,
        )


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _order(operand: Layout) -> str:
    if operand.strides[-1:] == (1,) or math.prod(operand.sizes[-2:]) <= 1:
        return "N"
    return "T" if operand.strides[-2:-1] == (1,) else "S"


def _is_bias(addend: Layout) -> bool:
    """Whether all rows of the result share it."""
    rows = zip(addend.sizes[:-1], addend.strides[:-1], strict=True)
    return all(size == 1 or stride == 0 for size, stride in rows)


def _epilogue(call: Call) -> tuple[str, ...]:
    steps = ["alpha"] if call.alpha != 1 else []
    if (addend := call.tensors.get("addend")) and call.beta != 0:
        is_bias = _is_bias(addend) and (call.operator == DIRECT or "mv" not in call.operator)
        name = "in place" if call.in_place else "bias" if is_bias else "addend"
        steps += [name] if call.beta == 1 else ["beta", name]
    if call.activation:
        steps.append(call.activation)
    steps += [name for role, name in (("up", "gate"), ("residual",) * 2) if role in call.tensors]
    if call.keeps:
        steps.append("saves for backward")
    if call.out_dtype not in (None, call.tensors["a"].dtype):
        steps.append(f"to {_dtype_name(call.out_dtype)}")
    if call.sequel:
        steps += call.sequel.split(", ")
    return tuple(steps)
