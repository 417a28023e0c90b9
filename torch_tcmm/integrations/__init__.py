"""The registrations that PyTorch accepts only from Python. Each module makes its own on import.

One that needs a part of PyTorch that is slow to import waits for the program to import that part.
"""

from torch_tcmm.integrations import export, vmap  # noqa: F401
from torch_tcmm.integrations.deferred import import_after

import_after("torch.utils.flop_counter", f"{__name__}.flops")
import_after("torch._dynamo.backends.registry", f"{__name__}.dynamo")
import_after("torch._inductor.codecache", f"{__name__}.caches")
import_after("torch._functorch.partitioners", f"{__name__}.partitioner")
import_after("torch.distributed.tensor", f"{__name__}.dtensor")
import_after("torch.onnx._internal.exporter._torchlib.ops", f"{__name__}.onnx")
