"""The registrations that PyTorch and `transformers` accept only from Python.

Each module makes its own on import. One that needs a module that is slow to import waits for the
program to import that module.
"""

from torch_tcmm.integrations import export, vmap  # noqa: F401
from torch_tcmm.integrations.deferred import import_after

import_after("torch.utils.flop_counter", f"{__name__}.flops")
import_after("torch._dynamo.backends.registry", f"{__name__}.dynamo")
import_after("torch._inductor.codecache", f"{__name__}.caches")
import_after("torch._functorch.partitioners", f"{__name__}.partitioner")
import_after("torch.distributed.tensor", f"{__name__}.dtensor")
import_after("torch.onnx._internal.exporter._torchlib.ops", f"{__name__}.onnx")
import_after("transformers.integrations.moe", f"{__name__}.transformers")
