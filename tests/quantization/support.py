"""Random quantized weights, and what they stand for, computed without tcmm."""

from dataclasses import dataclass

import torch

import torch_tcmm as tcmm

FORMATS = ("int4", "int8", "fp8")
HALVES = (torch.float16, torch.bfloat16)


@dataclass
class Grid:
    """An N x K weight. Column k has the scales and zeros of `groups[k]`."""

    format: str
    values: torch.Tensor
    scales: torch.Tensor
    zeros: torch.Tensor
    groups: torch.Tensor

    @property
    def bits(self):
        return 4 if self.format == "int4" else 8

    def weight(self, dtype):
        scales = self.scales.to(dtype).double()[:, self.groups]
        return ((self.values.double() - self.zeros[:, self.groups]) * scales).to(dtype)


def random_grid(format, rows, columns, group_size, dtype, *, symmetric=False, reordered=False):
    groups = torch.arange(columns) // (group_size or columns)
    shape, top = (rows, int(groups[-1]) + 1), 16 if format == "int4" else 256
    scales = ((torch.rand(shape) + 0.5) / (8 * top)).to(dtype)
    if format == "fp8":
        values = (torch.randn(rows, columns) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
        zeros = torch.zeros(shape, dtype=torch.int64)
    else:
        values = torch.randint(top, (rows, columns))
        zeros = torch.full(shape, top // 2) if symmetric else torch.randint(top, shape)
    groups = groups[torch.randperm(columns)] if reordered else groups
    return Grid(format, values, scales, zeros, groups)


def in_words(values, bits, word_bits=32):
    """Packs each row's values into words, from the low end."""
    count = word_bits // bits
    padded = torch.nn.functional.pad(values, (0, -values.shape[1] % count))
    words = (padded.unflatten(1, (-1, count)) << bits * torch.arange(count)).sum(2)
    return words.to(torch.int32 if word_bits == 32 else torch.uint8)


def state_dict_of(grid):
    """The layout that docs/quantization.md gives."""
    order = grid.groups.argsort(stable=True)
    state = {"scales": grid.scales}
    if grid.format == "fp8":
        state["codes"] = grid.values.float()[:, order].to(torch.float8_e4m3fn)
    else:
        state["codes"] = in_words(grid.values[:, order], grid.bits, 8)
        state["zeros"] = grid.zeros.to(torch.uint8)
    if not torch.equal(order, torch.arange(len(order))):
        state["permutation"] = order.int()
    return state


def random_layer(format="int4", device="cpu", dtype=torch.bfloat16, *, reordered=True, **options):
    """A layer of 24 x 72 with a bias, and its weight."""
    grid = random_grid(format, 24, 72, 32, dtype, reordered=reordered)
    layer = tcmm.nn.QuantizedLinear(
        72, 24, device=device, dtype=dtype, format=format, group_size=32, **options
    )
    layer.load_state_dict(state_dict_of(grid) | {"bias": torch.randn(24)})
    return layer, grid.weight(dtype).to(device)


def assert_near(actual, exact):
    """Within a few roundings of the largest value, in the coarser half precision."""
    bound = 2**-6 * exact.abs().max().item() if exact.numel() else 0
    torch.testing.assert_close(actual.double(), exact.double(), rtol=0, atol=bound)


def same_bits(a, b):
    return a.dtype == b.dtype and torch.equal(a.cpu().view(torch.uint8), b.cpu().view(torch.uint8))


def quantized_names(model):
    return {n for n, m in model.named_modules() if isinstance(m, tcmm.nn.QuantizedLinear)}
