"""Fast matrix products for PyTorch. Importing this package registers ``torch.ops.tcmm``."""

from torch_tcmm import integrations, nn  # noqa: F401
from torch_tcmm._library import BUILD_INFO as _BUILD_INFO
from torch_tcmm.convert import convert, revert
from torch_tcmm.functional import (
    addmm,
    addmm_,
    experts,
    gated_linear,
    grouped_mm,
    linear,
    linear_cross_entropy,
    matmul,
    scaled_mm,
)
from torch_tcmm.overriding import disable, enable, override
from torch_tcmm.plans import Plan, explain
from torch_tcmm.quantization.checkpoints.loading import load_quantized
from torch_tcmm.quantization.swapping import quantize
from torch_tcmm.recording import record
from torch_tcmm.tuning import load_from_environment as _load_from_environment
from torch_tcmm.tuning import load_tuning

__version__: str = _BUILD_INFO["version"]

__all__ = [
    "Plan",
    "addmm",
    "addmm_",
    "convert",
    "disable",
    "enable",
    "experts",
    "explain",
    "gated_linear",
    "grouped_mm",
    "linear",
    "linear_cross_entropy",
    "load_quantized",
    "load_tuning",
    "matmul",
    "nn",
    "override",
    "quantize",
    "record",
    "revert",
    "scaled_mm",
]

_load_from_environment()
