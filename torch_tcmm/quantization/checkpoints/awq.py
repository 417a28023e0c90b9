"""AWQ: words of codes and of zeros along N, with their nibbles interleaved."""

import torch
from torch import Tensor

from torch_tcmm.quantization.checkpoints.settings import Config, group_size, require
from torch_tcmm.quantization.checkpoints.stored import Stored, Weight, from_words
from torch_tcmm.quantization.plain import ceil_div


class Reader:
    names = ("qweight", "qzeros", "scales")

    def __init__(self, config: Config) -> None:
        require("AWQ", config, "bits", (4,), 4)
        require("AWQ", config, "zero_point", (True,), True)
        for key in ("version", "format", "checkpoint_format"):  # Each library has its own name.
            require("AWQ", config, key, ("gemm",), "gemm")
        if config.get("backend") == "llm-awq":
            require("AWQ", config, "backend", ("autoawq",), None)
        self._group_size = group_size("AWQ", config, 128)

    def read(self, layer: Stored) -> Weight:
        rows, columns = layer.out_features, layer.in_features
        count = ceil_div(columns, self._group_size) if self._group_size > 0 else 1
        values = _rows(layer.get("qweight", columns, ceil_div(rows, 8), dtype=torch.int32))
        zeros = _rows(layer.get("qzeros", count, ceil_div(rows, 8), dtype=torch.int32))
        scales, groups = layer.get("scales", count, rows).T, layer.groups_of(self._group_size)
        return layer.weight("int4", values[:rows], scales, zeros[:rows], groups)


def _rows(words: Tensor) -> Tensor:
    """The transpose of the values. A word holds the rows 0, 2, 4, 6, 1, 3, 5 and 7."""
    nibbles = from_words(words, 4, 8 * words.shape[1])
    return nibbles.view(len(words), -1, 2, 4).transpose(2, 3).flatten(1).T
