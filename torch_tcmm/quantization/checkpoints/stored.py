"""One layer's tensors as a checkpoint stores them, and the steps that the readers share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NoReturn, Protocol

import torch
from torch import Tensor

from torch_tcmm.quantization.plain import (
    BITS,
    GROUP_SIZES,
    Plain,
    ceil_div,
    from_bytes,
    to_bytes,
)

# A weight, and the permutation of the input that goes with it.
Weight = tuple[Plain, Tensor | None]


class Reader(Protocol):
    """Made from a `quantization_config`, which it refuses if it cannot read such a checkpoint."""

    @property
    def names(self) -> Collection[str]:
        """The tensors that a quantized layer may have, besides its bias."""

    def read(self, layer: "Stored") -> Weight: ...


def from_words(words: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` values in each row of int32 words, which are filled from the low end."""
    data = words.contiguous().flatten().view(torch.uint8).view(words.shape[0], -1)
    return from_bytes(data, bits, count)


def word_count(values: int, bits: int) -> int:
    return ceil_div(values * bits, 32)


@dataclass(frozen=True)
class Stored:
    name: str
    out_features: int
    in_features: int
    dtype: torch.dtype  # The one that the layer will multiply in
    tensors: Mapping[str, Tensor]

    def refuse(self, name: str, flaw: str) -> NoReturn:
        raise ValueError(f"tcmm: cannot load this checkpoint: {self.name}.{name} {flaw}")

    def get(self, name: str, *shape: int | None, dtype: torch.dtype | None = None) -> Tensor:
        """A tensor, of that shape if one is given. None stands for any size."""
        tensor = self.tensors.get(name)
        if tensor is None:
            self.refuse(name, "is missing")
        if dtype not in (None, tensor.dtype):
            self.refuse(name, f"is {tensor.dtype}, and must be {dtype}")
        sizes = zip(shape, tensor.shape, strict=False)
        if shape and (len(shape) != tensor.dim() or any(a not in (None, b) for a, b in sizes)):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            self.refuse(name, f"is {list(tensor.shape)}, and must be [{wanted}]")
        return tensor

    def bits_of(self, name: str, words: int, values: int) -> int:
        """A checkpoint may mix widths, so each layer's is read from its size."""
        for bits in (4, 8):
            if words == word_count(values, bits):
                return bits
        self.refuse(name, f"has {words * 32 / values:.3g} bits for a weight, and must have 4 or 8")

    def groups_of(self, size: int) -> Tensor:
        """Each column's group, if they run in order. A size of -1 is a whole row."""
        return torch.arange(self.in_features) // (size if size > 0 else self.in_features)

    def weight(
        self, format: str, values: Tensor, scales: Tensor, zeros: Tensor | None, groups: Tensor
    ) -> Weight:
        """Makes a weight of N x K `values`, whose column k takes its scales from `groups[k]`.

        The columns are sorted by group, and a group that is too wide is cut into several.
        """
        groups, order = groups.long().cpu().sort(stable=True)
        if groups[0] < 0 or groups[-1] >= scales.shape[1]:
            self.refuse("g_idx", f"names a group outside the {scales.shape[1]} that have scales")
        permutation = None
        if not torch.equal(order, torch.arange(self.in_features)):
            permutation = order.to(values.device, torch.int32)
            values = values.view(torch.uint8).index_select(1, permutation).view(values.dtype)
        size = self._group_size(groups)
        picked = groups[:: size or self.in_features].to(values.device)
        scales = scales.float()[:, picked].to(self.dtype)
        if not scales.isfinite().all():
            self.refuse("weight", f"has a scale that is not finite in {self.dtype}")
        zeros = None if zeros is None else zeros[:, picked]
        codes = to_bytes(values, BITS[format])
        return Plain(format, self.in_features, size, codes, scales, zeros), permutation

    def _group_size(self, groups: Tensor) -> int | None:
        starts = groups.diff().nonzero().flatten() + 1
        if not len(starts):
            return None
        for size in GROUP_SIZES:
            if not (starts % size).any():
                return size
        width = next(int(n) for n in groups.unique_consecutive(return_counts=True)[1] if n % 32)
        self.refuse("weight", f"has a group of {width}, and groups must be multiples of 32")

    def block_scales(self, name: str, height: int, width: int) -> Tensor:
        """Scales for blocks of that size, repeated for each row. -1 is a whole side."""
        rows, columns = self.out_features, self.in_features
        height, width = height if height > 0 else rows, width if width > 0 else columns
        shape = (ceil_div(rows, height), ceil_div(columns, width))
        if shape == (1, 1) and self.get(name).numel() == 1:
            return self.get(name).float().reshape(1, 1).expand(rows, 1)
        return self.get(name, *shape).float().repeat_interleave(min(height, rows), 0)[:rows]
