"""The error of each float32 mode, beside that of cuBLAS."""

from collections.abc import Callable

import torch

import torch_tcmm
from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.tf32 import pytorch_tf32
from bench.report.results import Row

SIDE = 2048
DEPTHS = (256, 1024, 4096, 16384, 65536)
MODES = ("ieee", "bf16x6", "fp16x3", "tf32")
ERROR_LIMITS = {"bf16x6": 2, "fp16x3": 3}  # As multiples of cuBLAS's error
DEEP = 4096  # From this K up, neither of those modes may have a larger error than cuBLAS
TF32_ERROR_LIMIT = 1.1  # As a multiple of cuBLAS's error in TF32

DATA: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "normal": lambda x: x.normal_(),
    "positive": lambda x: x.uniform_(),
    "wide": lambda x: x.uniform_(-30, 30).exp2_() * torch.randn_like(x),
    "small": lambda x: x.normal_() * 2.0**-50,
}


def measure_errors(data: str, k: int, card: Card, _: Settings) -> Row:
    """The rms of (result - exact) / (|a| @ |b|), in units of 2^-24."""
    a, b = (DATA[data](torch.empty(size, device=card.device)) for size in ((SIDE, k), (k, SIDE)))
    exact = a.double() @ b.double()
    scale = a.double().abs() @ b.double().abs()

    def error(result: torch.Tensor) -> float:
        return float(((result - exact) / scale).square().mean().sqrt()) * 2**24

    errors = {"cuBLAS": error(a @ b)}
    errors |= {mode: error(torch.ops.tcmm.matmul(a, b, precision=mode)) for mode in MODES}
    with pytorch_tf32(on=True):
        errors["cuBLAS in TF32"] = error(a @ b)
    faults = []
    if not errors["tf32"] <= TF32_ERROR_LIMIT * errors["cuBLAS in TF32"]:
        faults.append(f"tf32 is past {TF32_ERROR_LIMIT}x cuBLAS's error in TF32")
    for mode, limit in ERROR_LIMITS.items():
        allowed = 1 if k >= DEEP else limit
        if (planned := torch_tcmm.explain(a, b, precision=mode).precision) != mode:
            faults.append(f"{planned} ran in place of {mode}")
        elif not errors[mode] <= allowed * errors["cuBLAS"]:
            faults.append(f"{mode} is past {allowed}x cuBLAS's error")
    return Row(figures=errors, error="; ".join(faults))
