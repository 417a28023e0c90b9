"""Block fp8, as DeepSeek-V3 and Qwen3 are published, and fp8 with one scale for a weight."""

import torch

from torch_tcmm.quantization.checkpoints.settings import WHOLE, Config, block_size, require
from torch_tcmm.quantization.checkpoints.stored import Stored, Weight


class Reader:
    # The last two are for activations, which tcmm does not round.
    names = ("weight", "weight_scale_inv", "weight_scale", "activation_scale", "input_scale")

    def __init__(self, config: Config) -> None:
        require("fp8", config, "fmt", ("e4m3",), "e4m3")
        self._block = block_size("fp8", config, "weight_block_size", WHOLE)

    def read(self, layer: Stored) -> Weight:
        shape, (height, width) = (layer.out_features, layer.in_features), self._block
        values = layer.get("weight", *shape, dtype=torch.float8_e4m3fn)
        # Under either name it multiplies.
        name = "weight_scale" if "weight_scale" in layer.tensors else "weight_scale_inv"
        if not layer.get(name).is_floating_point():
            layer.refuse(name, f"is {layer.get(name).dtype}, and must be floating point")
        scales = layer.block_scales(name, height, width)
        return layer.weight("fp8", values, scales, None, layer.groups_of(width))
