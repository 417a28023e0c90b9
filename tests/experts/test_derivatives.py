"""Both operators against finite differences, and what they keep for the backward pass."""

from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import torch_tcmm as tcmm
from tests.experts.support import FORMS, expert_inputs, grouped_inputs, moved
from tests.ops.reference import ACTIVATIONS
from torch_tcmm._library import ops

SIZES = (2, 0, 3)


def assert_differentiable_twice(function, tensors):
    assert gradcheck(function, tensors, fast_mode=True)
    assert gradgradcheck(function, tensors, fast_mode=True)


def at_random(inputs, device):
    """Random values keep clear of ReLU's corner, and replace any NaN."""
    inputs = [torch.randn_like(t) if t.is_floating_point() else t for t in inputs]
    return moved(inputs, device, torch.float64)


@pytest.mark.parametrize("form", FORMS)
def test_grouped_mm(form, device):
    tensors = at_random(grouped_inputs(form, SIZES, 3, 4, tail=1, bias=True), device)
    assert_differentiable_twice(tcmm.grouped_mm, tensors)
    assert_differentiable_twice(tcmm.grouped_mm, tensors[:3])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_experts(activation, device):
    tensors = at_random(expert_inputs(SIZES, 2, 3, 2, skipped=1), device)
    assert_differentiable_twice(partial(tcmm.experts, activation=activation), tensors)


def test_spreading_and_summing_rows(device):
    x, _, _, index, weight = expert_inputs(SIZES, 2, 3, 2, skipped=1)
    _, rows = ops._route(index.to(device), len(SIZES))
    for operator, values in ((ops._spread_rows, x), (ops._sum_rows, x.repeat(2, 1))):
        tensors = at_random((values, rows, weight), device)
        assert_differentiable_twice(operator, tensors)
        assert_differentiable_twice(operator, tensors[:2])


def test_a_weight_gets_a_gradient_in_its_own_layout(device):
    """Otherwise autograd copies it."""
    for lay_out in (torch.Tensor.contiguous, lambda tensor: tensor.mT.contiguous().mT):
        a, b, offs, _ = moved(grouped_inputs("rows", SIZES), device, torch.bfloat16)
        x, gate_up, down, index, weight = moved(expert_inputs(), device, torch.bfloat16)
        b, gate_up, down = weights = [lay_out(tensor) for tensor in (b, gate_up, down)]
        loss = (
            tcmm.grouped_mm(a, b, offs).sum() + tcmm.experts(x, gate_up, down, index, weight).sum()
        )
        for tensor, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            assert gradient.stride() == tensor.stride()


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("compiled", [False, True])
def test_experts_saves_only_the_preactivations_and_the_routing(compiled, device):
    tensors = moved(expert_inputs(k=4, hidden=40, inner=16), device, torch.bfloat16)
    function = tcmm.experts
    if compiled:  # With the partitioner that Inductor uses
        function = torch.compile(function, backend="aot_eager_decomp_partition", fullgraph=True)
    saved = {}

    def keep(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        function(*tensors)
    for tensor in tensors:
        saved.pop(tensor.untyped_storage().data_ptr(), None)
    (experts, width, _), index = tensors[1].shape, tensors[3]
    assert sorted(tensor.shape for tensor in saved.values()) == sorted(
        [(experts,), index.shape, (index.numel(), width)]
    )
