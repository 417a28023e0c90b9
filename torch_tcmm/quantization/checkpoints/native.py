"""What `save_pretrained` writes for tcmm's own layers: their `state_dict`."""

import torch

from torch_tcmm.quantization.checkpoints.settings import Config
from torch_tcmm.quantization.checkpoints.stored import Stored, Weight
from torch_tcmm.quantization.plain import GROUP_SIZES, blank, group_count
from torch_tcmm.quantization.state import entries, flaw_of


class Reader:
    names = ("codes", "scales", "zeros", "permutation")

    def __init__(self, config: Config) -> None:
        """It has no settings: the shapes and dtypes tell the format and the size of a group."""

    def read(self, layer: Stored) -> Weight:
        rows, columns = layer.out_features, layer.in_features
        codes, scales = layer.get("codes", rows, None), layer.get("scales", rows, None)
        integers = "int8" if codes.shape[1] == columns else "int4"
        format = integers if codes.dtype == torch.uint8 else "fp8"
        fitting = (size for size in GROUP_SIZES if group_count(columns, size) == scales.shape[1])
        size = None if scales.shape[1] == 1 else next(fitting, None)
        model = blank(format, (rows, columns), size, layer.dtype, "meta")
        zeros = layer.get("zeros") if "zeros" in entries(model) else None
        plain = model._replace(codes=codes, scales=scales.to(layer.dtype), zeros=zeros)
        permutation = layer.tensors.get("permutation")
        if flaw := flaw_of(plain, permutation, model):
            layer.refuse(*flaw.split(" ", 1))
        return plain, permutation
