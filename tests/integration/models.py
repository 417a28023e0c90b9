"""Small models on tcmm, each with a twin that computes the same with PyTorch's operators."""

import copy

import torch
from torch.nn import Parameter

import torch_tcmm as tcmm
from tests.ops import reference


class EveryOperator(torch.nn.Module):
    """Takes `[..., rows, 8]`. The attention-like scores make the rows an inner size too."""

    def __init__(self):
        super().__init__()
        self.weight, self.gate, self.up = (Parameter(torch.randn(8, 8) / 4) for _ in range(3))
        self.bias = Parameter(torch.randn(8) / 4)

    def forward(self, x):
        y = tcmm.matmul(x, self.weight, precision="ieee", kernel="tiled", batch_invariant=True)
        y = tcmm.addmm(self.bias, y, self.up, beta=0.5, alpha=2)
        y = tcmm.linear(y, self.weight, self.bias, x, activation="gelu")
        y = tcmm.gated_linear(y, self.gate, self.up)
        y = tcmm.matmul(tcmm.matmul(y, x.mT).softmax(-1), x)
        y = tcmm.linear(y, self.gate, activation="relu") * tcmm.matmul(x, self.bias).unsqueeze(-1)
        written = torch.empty_like(x)
        tcmm.matmul(x.detach(), self.weight.detach(), out=written)
        tcmm.addmm_(written, x.detach(), self.up.detach(), beta=2)
        return tcmm.addmm_(y + written, x, self.weight, alpha=-1)

    def native(self, x):
        y = 0.5 * self.bias + 2 * (x @ self.weight @ self.up)
        y = reference.linear(y, self.weight, self.bias, x, "gelu")
        y = reference.gated_linear(y, self.gate, self.up)
        y = (y @ x.mT).softmax(-1) @ x
        y = reference.linear(y, self.gate, activation="relu") * (x @ self.bias).unsqueeze(-1)
        written = (2 * (x @ self.weight) + x @ self.up).detach()
        return y + written - x @ self.weight


class Block(torch.nn.Module):
    """A transformer's feed-forward block, through each of the layers."""

    def __init__(self):
        super().__init__()
        self.first = tcmm.nn.Linear(8, 12, activation="gelu")
        self.gated = tcmm.nn.GatedLinear(12, 16)
        self.last = tcmm.nn.Linear(16, 8)

    def forward(self, x):
        return self.last(self.gated(self.first(x))) + x

    def native(self, x):
        y = reference.linear(x, self.first.weight, self.first.bias, activation="gelu")
        y = reference.gated_linear(y, self.gated.gate_proj.weight, self.gated.up_proj.weight)
        return reference.linear(y, self.last.weight, self.last.bias, x)


def converted_and_stock():
    stock = torch.nn.Sequential(torch.nn.Linear(8, 12), torch.nn.GELU(), torch.nn.Linear(12, 8))
    return tcmm.convert(copy.deepcopy(stock)), stock


def result_and_gradients(function, x, module):
    out = function(x)
    return out, *torch.autograd.grad(out.square().mean(), list(module.parameters()))


def assert_trains_like_native(function, module, x):
    """`function` stands for `module`: it was compiled from it, or wraps it."""
    torch.testing.assert_close(
        result_and_gradients(function, x, module),
        result_and_gradients(module.native, x, module),
        rtol=1e-4,
        atol=1e-4,
    )
