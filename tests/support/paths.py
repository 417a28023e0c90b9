"""The ways to run a product, and which of them this build and GPU serve."""

import functools
import re
from typing import NamedTuple

import torch

import torch_tcmm
from tests.support import DEVICE
from tests.support.case import Case, as_gated, only_gates
from torch_tcmm._library import BUILD_INFO
from torch_tcmm.plans import configurations

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32, torch.float64)
COMPLEX = (torch.complex64, torch.complex128)
INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
SPLIT_MODES = ("bf16x6", "fp16x3")
MODES = (*SPLIT_MODES, "tf32")
# One of each kind of arithmetic, for tests that are too long to run on every dtype.
TYPICAL = (torch.bfloat16, torch.float32, torch.int8, torch.int32)


class Path(NamedTuple):
    kernel: str | None
    dtype: torch.dtype
    precision: str | None = None

    def __repr__(self):
        return "/".join(str(part).removeprefix("torch.") for part in self if part)

    @property
    def options(self):
        return {"kernel": self.kernel, "precision": self.precision}

    def matmul(self, a, b, **options):
        return torch_tcmm.matmul(a, b, **self.options, **options)

    def explain(self, a, b, **options):
        return torch_tcmm.explain(a, b, **self.options, **options)

    def case(self, m, n, k, **fields):
        case = Case(m, n, k, self.dtype, **self.options, **fields)
        return as_gated(case) if only_gates(self.kernel) else case


def _paths(kernel, dtypes, float32_modes=()):
    plain = [Path(kernel, dtype) for dtype in dtypes]
    return plain + [Path(kernel, torch.float32, mode) for mode in float32_modes]


def _complex_modes(kernel):
    return [Path(kernel, torch.complex64, mode) for mode in SPLIT_MODES]


# What each value of `kernel` promises on a Hopper card with a Hopper build.
FAMILIES = {
    "default": _paths(None, FLOATS + COMPLEX + INTEGERS, MODES),
    "tiled": _paths("tiled", FLOATS + INTEGERS),
    "wmma": _paths("wmma", HALVES),
    "wgmma": _paths("wgmma", HALVES + INTEGERS, MODES) + _complex_modes("wgmma"),
    "cublas": _paths("cublas", FLOATS + COMPLEX, ("tf32",)),
    "tiny": _paths("tiny", FLOATS + COMPLEX),
    "stream": _paths("stream", FLOATS),
}

EVERY_CONFIG = {config.name: config for config in configurations() if config.family != "cublas"}

GROUPED = {name: config for name, config in EVERY_CONFIG.items() if "_grouped_" in name}
PACKED = {name: config for name, config in EVERY_CONFIG.items() if "_packed_" in name}
SLOPING = [name for name in EVERY_CONFIG if "_sloping_" in name]
HALF_MMA = [name for name in EVERY_CONFIG if "_mma_half" in name]
EXPONENTIAL = "wgmma_exponential"
JOINING_TILES = ["64x32", "64x64", "64x128", "128x64", "128x128", "128x256"]

# No plain product reaches these. tests/ops/test_slope_product.py, tests/cross_entropy,
# tests/experts and tests/quantization run them.
FUSED_ONLY = {*SLOPING, EXPONENTIAL, *GROUPED, *PACKED}

# These round half-precision operands, and take 8-bit ones. tests/fp8 runs them.
FP8 = {name: config for name, config in EVERY_CONFIG.items() if "_fp8_" in name}

CONFIGS = {name: c for name, c in EVERY_CONFIG.items() if name not in {*FUSED_ONLY, *FP8}}


def takes_only_8_bits(config):
    """Whether no half-precision product runs on this fp8 configuration, even if it is forced."""
    if config.name not in FP8 or "gated" in config.name or "activating" in config.name:
        return False
    half = torch.empty(256, 256, dtype=torch.bfloat16, device="meta")
    options = {"gpu": "H100", "precision": "fp8", "kernel": config.name}
    return not config.dtypes or torch_tcmm.explain(half, half, **options).config != config.name


def tile_of(config):
    """The configuration's tile, as M, N and K. A side that it does not tile counts as 8."""
    return tuple(side if side > 1 else 8 for side in config.tile)


def built_architectures():
    """Such as [80, 90], for a build for "8.0 9.0+PTX"."""
    return [int(re.sub(r"\D", "", name)) for name in BUILD_INFO["architectures"]]


def is_timed_card():
    """On any other, an override leaves plain, aligned products to PyTorch."""
    return refusal(Path("wgmma", torch.float16)) is None


def family_refusal(kernel, dtype=torch.bfloat16):
    """The `refusal` of a family, or of a configuration's family. None stands for the default."""
    return kernel and refusal(Path(kernel.partition("_")[0], dtype))


def has_family_of(kernel):
    return not family_refusal(kernel)


def promised(kernel):
    """The paths of a family, or of one configuration."""
    if kernel in FAMILIES:
        return FAMILIES[kernel]
    config = CONFIGS[kernel]
    precision = config.precision if config.precision in MODES else None
    return [Path(kernel, dtype, precision) for dtype in config.dtypes]


@functools.cache
def refusal(path, **options):
    """Why this build or GPU cannot run `path`, or None if it can."""
    square = torch.empty(64, 64, dtype=path.dtype, device=DEVICE)
    try:
        path.explain(square, square, **options)
    except RuntimeError as error:
        return str(error).splitlines()[0]
    return None


def served(kernel, dtypes=None, **options):
    return [
        path
        for path in promised(kernel)
        if (dtypes is None or path.dtype in dtypes) and not refusal(path, **options)
    ]
