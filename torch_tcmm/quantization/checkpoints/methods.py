"""The reader for each `quant_method`."""

from collections.abc import Callable

from torch_tcmm.quantization.checkpoints import awq, compressed_tensors, fp8, gptq, native
from torch_tcmm.quantization.checkpoints.settings import Config, require
from torch_tcmm.quantization.checkpoints.stored import Reader

NATIVE = "tcmm"

_READERS: dict[str, Callable[[Config], Reader]] = {
    "fp8": fp8.Reader,
    "gptq": gptq.Reader,
    "awq": awq.Reader,
    "compressed-tensors": compressed_tensors.Reader,
    NATIVE: native.Reader,
}


def reader_for(config: Config) -> Reader:
    return _READERS[require("quantized", config, "quant_method", _READERS, None)](config)
