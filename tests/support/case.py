"""One product, described by plain values, and the check of its result."""

import dataclasses
import functools
import math
from typing import NamedTuple

import torch

import torch_tcmm
from tests.support import DEVICE, reference
from tests.support.reference import ACTIVATIONS, is_integer, widen
from tests.support.tensors import (
    POISON,
    bytes_written_around,
    fenced_allocations,
    laid_out,
    meta_tensor,
)

LAYOUTS = [{"a": a, "b": b} for a in "NT" for b in "NT"]
WIDER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.int8: torch.int32,
    torch.uint8: torch.int32,
}


@dataclasses.dataclass(frozen=True, repr=False)
class Case:
    m: int
    n: int
    k: int
    dtype: torch.dtype
    op: str = "matmul"  # Or matmul_out, addmm, addmm_, linear, gated_linear
    kernel: str | None = None
    precision: str | None = None
    batch_invariant: bool | None = None
    a_batch: tuple = ()
    b_batch: tuple = ()
    a: str = "N"  # The layouts of the M x K operand,
    b: str = "N"  # of the K x N operand,
    c: str = "N"  # of the addend and the residual,
    out: str = "N"  # and of a given output
    wide_out: bool = False  # The output has the accumulator's dtype
    wide_c: bool = False  # The addend and the residual have the output's dtype
    addend: str | None = None  # full, matrix, row, column or scalar. A bias is a row
    residual: bool = False
    activation: str | None = None
    alpha: complex = 1
    beta: complex = 1
    normal: bool = False  # Random-normal data, checked against an error bound, not exactly
    seed: int = 0

    def __repr__(self):
        """Python that makes this case again."""
        fields = [f for f in dataclasses.fields(self)[4:] if getattr(self, f.name) != f.default]
        given = "".join(f",{field.name}={getattr(self, field.name)!r}" for field in fields)
        return f"Case({self.m},{self.n},{self.k},{self.dtype}{given})"

    @property
    def out_dtype(self):
        return WIDER.get(self.dtype, self.dtype) if self.wide_out else self.dtype

    @property
    def is_exact(self):
        return is_integer(self.dtype) or (not self.normal and self.activation in (None, "relu"))

    @property
    def options(self):
        return {name: getattr(self, name) for name in ("kernel", "precision", "batch_invariant")}

    @functools.cached_property
    def out_shape(self):
        return (*torch.broadcast_shapes(self.a_batch, self.b_batch), self.m, self.n)

    def run(self):
        return run(self)


def only_gates(kernel):
    """Whether `kernel` is a gated configuration, which leaves other products to its family."""
    return "_gated" in (kernel or "")


def only_copies_slabs(kernel):
    """Whether `kernel` is a slab configuration, which takes only small, compact matrices."""
    return (kernel or "").startswith("tiny_") and "_direct_" not in kernel


def swaps(kernel):
    """Whether `kernel` swaps its operands, and so needs a K-major A and an aligned output."""
    return "_swapped" in (kernel or "")


def as_gated(case):
    """The nearest case that a gated configuration takes, with aligned weights and output."""
    return Case(
        case.m,
        max(8, case.n + -case.n % 8),
        max(1, case.k),
        case.dtype,
        op="gated_linear",
        a=case.a,
        b=f"{case.b[0]}+aligned",
        a_batch=case.a_batch,
        activation=case.activation or "relu",
        normal=case.normal,
        seed=case.seed,
        **case.options,
    )


class Operands(NamedTuple):
    a: torch.Tensor
    b: torch.Tensor
    up: torch.Tensor | None
    addend: torch.Tensor | None
    residual: torch.Tensor | None
    out: torch.Tensor | None


class Outcome(NamedTuple):
    plans: list
    got: torch.Tensor
    expected: torch.Tensor
    wrong: torch.Tensor
    stray_bytes: torch.Tensor | int


def make_operands(case):
    generator = torch.Generator(DEVICE).manual_seed(case.seed)

    def draw(shape, dtype, layout, limit=3, scale=1):
        def fill(view):
            view = torch.view_as_real(view) if dtype.is_complex else view
            if is_integer(dtype):
                view.random_(torch.iinfo(dtype).min, None, generator=generator)
            elif case.normal:
                view.normal_(0, scale, generator=generator)
            else:
                view.random_(-limit, limit + 1, generator=generator)
                if scale != 1:
                    view.mul_(scale)

        return laid_out(shape, dtype, layout, fill)

    m, n, k, gated = case.m, case.n, case.k, case.op == "gated_linear"
    # Scaled so that results are near 1, where an activation is curved.
    scale = 1 if case.is_exact else 2.0 ** -round(math.log2(16 * k + 1) / 2)
    limits = [3, 3]
    if case.dtype == torch.float32 and case.precision != "tf32" and case.is_exact and not gated:
        # Small integers would leave the low pieces of a split operand zero.
        limits[case.seed % 2] = max(3, 2**20 // (3 * k + 1))
    a = draw((*case.a_batch, m, k), case.dtype, case.a, limits[0], scale)
    b = draw((*case.b_batch, k, n), case.dtype, case.b, limits[1])
    up = draw((k, n), case.dtype, case.b) if gated else None

    c_dtype = case.out_dtype if case.wide_c else case.dtype
    shapes = {"full": case.out_shape, "matrix": (m, n), "row": (n,), "column": (m, 1), "scalar": ()}
    addend = draw(shapes[case.addend], c_dtype, case.c) if case.addend else None
    residual = draw(case.out_shape, c_dtype, case.c) if case.residual else None
    out = None
    if case.op == "addmm_":
        out = addend = draw(case.out_shape, case.out_dtype, case.out)
    elif case.op == "matmul_out":
        out = laid_out(case.out_shape, case.out_dtype, case.out)
    return Operands(a, b, up, addend, residual, out)


def call(case, operands):
    a, b, up, addend, residual, out = operands
    options = case.options if out is not None else {**case.options, "out_dtype": case.out_dtype}
    ops = torch.ops.tcmm
    match case.op:
        case "matmul":
            return ops.matmul(a, b, **options)
        case "matmul_out":
            return ops.matmul.out(a, b, **options, out=out)
        case "addmm" | "addmm_":
            return getattr(ops, case.op)(addend, a, b, alpha=case.alpha, beta=case.beta, **options)
        case "linear":
            return ops.linear(a, b.mT, addend, residual, activation=case.activation, **options)
        case "gated_linear":
            return ops.gated_linear(a, b.mT, up.mT, activation=case.activation, **options)
    raise ValueError(f"unknown op {case.op}")


def expected_result(case, operands):
    """The right result before rounding, and its bound, which is None for exact data."""
    a, b, up, addend, residual, _ = operands
    z = reference.product(a, b)
    if case.alpha != 1:
        z = case.alpha * z
    if addend is not None:
        z = z.add(widen(addend), alpha=case.beta)
    activated = ACTIVATIONS[case.activation](z) if case.activation else z
    up_product = None if up is None else reference.product(a, up)
    result = activated if up is None else activated * up_product
    if residual is not None:
        result = result + widen(residual)
    if case.is_exact:
        return result, None

    accumulator = WIDER.get(case.dtype, case.dtype)
    bound = abs(case.alpha) * reference.summation_bound(a, b, case.precision)
    bound += 2 * reference.rounding_bound(z, accumulator)
    if case.activation:  # No activation's slope reaches 1.2
        bound = 1.2 * bound + reference.activation_bound(z, case.out_dtype)
    if up is not None:
        up_bound = reference.summation_bound(a, up, case.precision)
        bound = bound * (up_product.abs() + up_bound) + activated.abs() * up_bound
    return result, bound + reference.rounding_bound(result, case.out_dtype)


def plan_of(case, operands):
    a, b, up, addend, residual, out = operands
    epilogue = {"up": up, "c": addend, "residual": residual, "activation": case.activation}
    if case.op.startswith("addmm"):
        epilogue |= {"alpha": case.alpha, "beta": case.beta}
    return torch_tcmm.explain(a, b, out=out, out_dtype=case.out_dtype, **epilogue, **case.options)


def plan_ahead(case, gpu=None):
    """The plan of the plain product, from the shapes and strides alone."""
    a = meta_tensor((*case.a_batch, case.m, case.k), case.dtype, case.a)
    b = meta_tensor((*case.b_batch, case.k, case.n), case.dtype, case.b)
    return torch_tcmm.explain(a, b, gpu=gpu, out_dtype=case.out_dtype, **case.options)


def run(case):
    """Runs `case` and compares its result, without waiting for the GPU."""
    operands = make_operands(case)
    expected, bound = expected_result(case, operands)
    plan = plan_of(case, operands)
    out_bytes = expected.numel() * case.out_dtype.itemsize if operands.out is None else 0
    with fenced_allocations(out_bytes, plan.workspace_bytes) as guards:
        got = call(case, operands)
    if (got.shape, got.dtype) != (expected.shape, case.out_dtype):
        raise AssertionError(f"returned {got.dtype} {tuple(got.shape)}")

    stray_bytes = (torch.cat(guards) != POISON).sum() if guards else 0
    if operands.out is None and not got.is_contiguous():
        raise AssertionError(f"returned strides {got.stride()}")
    got = got.clone()  # Frees the fenced memory for the next case
    if operands.out is not None:
        stray_bytes = stray_bytes + bytes_written_around(operands.out)
    if bound is None:
        expected = expected.to(got.dtype)
        return Outcome([plan], got, expected, got != expected, stray_bytes)
    return Outcome([plan], got, expected, ~((got - expected).abs() <= bound), stray_bytes)
