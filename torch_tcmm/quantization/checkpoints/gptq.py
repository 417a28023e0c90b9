"""GPTQ: words of codes along K, and words of zeros along N."""

import torch

from torch_tcmm.quantization.checkpoints.settings import Config, group_size, require
from torch_tcmm.quantization.checkpoints.stored import Stored, Weight, from_words, word_count
from torch_tcmm.quantization.plain import ceil_div

_ONE_IN_EACH_FIELD = {4: 0x11111111, 8: 0x01010101}


class Reader:
    names = ("qweight", "qzeros", "scales", "g_idx")

    def __init__(self, config: Config) -> None:
        require("GPTQ", config, "bits", (4, 8), None)
        require("GPTQ", config, "is_marlin_format", (False,), False)
        require("GPTQ", config, "pack_dtype", ("int32",), "int32")
        require("GPTQ", config, "rotation", (None,), None)
        key = "checkpoint_format" if config.get("checkpoint_format") else "format"
        self._is_v1 = require("GPTQ", config, key, ("gptq", "gptq_v2"), "gptq") == "gptq"
        self._group_size = group_size("GPTQ", config)
        self._is_reordered = bool(config.get("desc_act"))

    def read(self, layer: Stored) -> Weight:
        rows, columns = layer.out_features, layer.in_features
        words = layer.get("qweight", None, rows, dtype=torch.int32)
        bits = layer.bits_of("qweight", len(words), columns)
        if "g_idx" in layer.tensors or self._is_reordered:
            groups, scales = layer.get("g_idx", columns), layer.get("scales", None, rows)
        else:
            count = ceil_div(columns, self._group_size) if self._group_size > 0 else 1
            groups, scales = layer.groups_of(self._group_size), layer.get("scales", count, rows)
        zeros = layer.get("qzeros", len(scales), word_count(rows, bits), dtype=torch.int32)
        if self._is_v1:
            # Zeros are stored less 1. GPTQModel subtracts from whole words, so a zero of 0
            # borrows from its neighbour, and only adding to whole words repays that.
            zeros = zeros + _ONE_IN_EACH_FIELD[bits]
        values, zeros = from_words(words.T, bits, columns), from_words(zeros, bits, rows)
        return layer.weight(f"int{bits}", values, scales.T, zeros.T, groups)
