"""One scaled product, described by plain values, and the check of its result."""

import contextlib
import dataclasses
from typing import NamedTuple

import torch

import torch_tcmm as tcmm
from tests.support import paths
from tests.support.checking import first_line, gpu_is_lost
from tests.support.reference import describe
from tests.support.tensors import POISON, copy_as, fenced_allocations, laid_out

E4M3, E5M2, INT8 = torch.float8_e4m3fn, torch.float8_e5m2, torch.int8
HOPPER_FORMATS = [(E4M3, E4M3), (E4M3, E5M2), (E5M2, E4M3), (E5M2, E5M2), (INT8, INT8)]
FORMATS = [*HOPPER_FORMATS, (INT8, E4M3), (E5M2, INT8)]
OUT_DTYPES = (torch.bfloat16, torch.float16, torch.float32)

# How many lines of an operand share a scale, and how many k. None stands for all.
KINDS = {
    "tensor": (None, None),
    "row": (1, None),
    "128 rows": (128, None),
    "1x128": (1, 128),
    "128x128": (128, 128),
    "128 k": (None, 128),
    "each k": (None, 1),
    "1x1": (1, 1),
}
CONSTANT_RECIPES = [("tensor", "tensor"), ("row", "row")]
RECIPES = [*CONSTANT_RECIPES, ("1x128", "128x128"), ("128x128", "1x128"), ("1x128", "1x128")]
MIXED_RECIPES = [
    ("row", "tensor"),
    ("tensor", "row"),
    ("128 rows", "128 rows"),
    ("128x128", "128x128"),
    ("row", "128x128"),
    ("1x128", "tensor"),
    ("128 k", "row"),
]

FOR_EPILOGUES = [name for name in paths.FP8 if "gated" in name or "activating" in name]
FAST = [name for name in paths.FP8 if "fast" in name]
PLAIN = [name for name in paths.FP8 if name not in (*FOR_EPILOGUES, *FAST)]
CASTING = [name for name in PLAIN if not paths.takes_only_8_bits(paths.FP8[name])]


class Target(NamedTuple):
    device: str
    kernel: str | None = None

    def case(self, m, n, k, **fields):
        return Scaled(m, n, k, *self, **fields)


@dataclasses.dataclass(frozen=True)
class Scaled:
    m: int
    n: int
    k: int
    device: str = "cpu"
    kernel: str | None = None
    formats: tuple = (E4M3, E4M3)
    recipe: tuple = ("row", "row")
    a: str = "N+aligned"  # Layouts, as in tests/support/tensors.py
    b: str = "T+aligned"
    scales: str = "N"
    bias: tuple | None = None  # Its shape
    bias_dtype: torch.dtype = torch.bfloat16
    out_dtype: torch.dtype = torch.float32
    fast_accumulate: bool = False
    batch_invariant: bool | None = None
    normal: bool = False  # Else small integers and powers of two, whose sums are exact

    def __repr__(self):
        fields = [f for f in dataclasses.fields(self)[3:] if getattr(self, f.name) != f.default]
        given = "".join(f",{field.name}={getattr(self, field.name)!r}" for field in fields)
        return f"Scaled({self.m},{self.n},{self.k}{given})"

    @property
    def options(self):
        names = ("out_dtype", "fast_accumulate", "kernel", "batch_invariant")
        return {name: getattr(self, name) for name in names}

    def tensors(self):
        """The arguments of `scaled_mm`, each amid NaN."""
        a = self._operand((self.m, self.k), self.formats[0], self.a)
        b = self._operand((self.k, self.n), self.formats[1], self.b)
        scale_a = self._scale(a.shape, KINDS[self.recipe[0]])
        scale_b = self._scale(b.shape, KINDS[self.recipe[1]][::-1])
        if self.bias is None:
            return a, b, scale_a, scale_b
        return a, b, scale_a, scale_b, self._operand(self.bias, self.bias_dtype, "N+offset")

    def _operand(self, shape, dtype, layout):
        sums_in_int32 = self.formats == (INT8, INT8) and self.recipe in CONSTANT_RECIPES
        low, high = (-128, 128) if sums_in_int32 and self.bias is None else (-3, 4)

        def fill(view):
            values = torch.empty(view.shape, device=self.device)
            view.copy_(values.normal_(0, 20) if self.normal else values.random_(low, high))

        return laid_out(shape, dtype, layout, fill, self.device)

    def _scale(self, shape, shared_by):
        sizes = [-(-size // by) if by else 1 for size, by in zip(shape, shared_by, strict=True)]
        exponents = torch.empty(sizes if any(shared_by) else (), device=self.device)
        values = exponents.uniform_(-6, -4).exp2() if self.normal else powers_of_two(exponents)
        return copy_as(values, self.scales, self.device)


def powers_of_two(like):
    return (1 << torch.randint(5, like.shape, device=like.device)) / 4


def scaled(operand, scale):
    """In float64."""
    if scale.dim() == 2:
        for dim, size in enumerate(operand.shape):
            if scale.shape[dim] not in (1, size):
                scale = scale.repeat_interleave(128, dim).narrow(dim, 0, size)
    return operand.float().double() * scale.double()


def reference(a, b, scale_a, scale_b, bias=None):
    product = scaled(a, scale_a) @ scaled(b, scale_b)
    return product if bias is None else product + bias.double()


def relative_error(got, expected):
    return float((got.detach().double() - expected).norm() / expected.norm())


def _fault(case):
    tensors, on_gpu = case.tensors(), case.device == "cuda"
    out_bytes = case.m * case.n * case.out_dtype.itemsize
    with fenced_allocations(out_bytes) if on_gpu else contextlib.nullcontext([]) as guards:
        got = tcmm.scaled_mm(*tensors, **case.options)
    if (got.shape, got.dtype, got.is_contiguous()) != ((case.m, case.n), case.out_dtype, True):
        return f"returned {got.dtype} {tuple(got.shape)} with strides {got.stride()}"
    expected = reference(*tensors)
    if case.normal:
        # Hopper's fp8 tensor cores keep about 13 bits of a sum.
        is_coarse = case.fast_accumulate or case.out_dtype != torch.float32
        error = relative_error(got, expected)
        return None if error < (6e-3 if is_coarse else 1e-3) else f"relative error {error:.1e}"
    expected = expected.to(got.dtype)
    wrong = got != expected
    strays = (torch.cat(guards) != POISON).sum() if guards else 0
    if not wrong.any() + strays:  # One wait for the GPU
        return None
    return describe(wrong, got, expected) or f"{int(strays)} stray bytes written"


def check(cases, most_shown=6):
    """Fails unless every case gives the right result. Returns the plans that ran."""
    __tracebackhide__ = True
    cases, failures, plans = list(cases), [], []
    for case in cases:
        try:
            with tcmm.record() as products:
                fault = _fault(case)
        except RuntimeError as error:
            fault = first_line(error)
        ran = [product.plan for product in products if product.plan]
        plans += ran
        if fault:
            failures.append(f"\n{case} {[(plan.config, plan.reason) for plan in ran]} {fault}")
            if case.device == "cuda" and gpu_is_lost():
                break
    assert cases, "no case to check"
    shown = "".join(failures[:: -(-len(failures) // most_shown) or 1])
    assert not failures, f"{len(failures)} of {len(cases)} cases failed:{shown}"
    return plans
