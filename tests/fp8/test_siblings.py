"""`_sibling_products`: products that share their casts give the bits of separate calls."""

from functools import partial
from itertools import product

import pytest
import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

import torch_tcmm as tcmm
from tests.compiler.support import primitives_called
from tests.fp8.support import CASTING
from tests.support.reference import expect_equal, with_gradients
from tests.support.tensors import laid_out
from torch_tcmm._library import ops


def normal(device, *shape, layout="N"):
    return laid_out(shape, torch.bfloat16, layout, torch.Tensor.normal_, device)


def siblings(pairs, kernel=None):
    nothing, flags = [None] * len(pairs), [False] * len(pairs)
    options = {"wide": flags, "precision": "fp8", "kernel_name": kernel}
    return ops._sibling_products(*zip(*pairs, strict=True), nothing, nothing, **options)


def assert_like_separate_calls(pairs, kernel):
    for got, (a, b) in zip(siblings(pairs, kernel), pairs, strict=True):
        expect_equal(got, tcmm.matmul(a, b, precision="fp8", kernel=kernel))


@pytest.mark.parametrize("shape", [(1, 1), (1, 600), (70, 1100), (512, 512), (1097, 584)], ids=str)
@pytest.mark.parametrize("layout", ["N", "T", "N+odd", "T+step", "N+same_rows"])
def test_each_use_of_the_common_operand(forced, shape, layout):
    common = normal(forced.device, *shape, layout=layout)
    lefts = [(a, normal(forced.device, a.shape[1], 40)) for a in (common, common.T)]
    uses = [*lefts, *((b.T, a.T) for a, b in lefts)]
    for pairs in [*product(uses, repeat=2), uses[:3], uses[1:], [uses[1], uses[0], uses[2]]]:
        assert_like_separate_calls(pairs, forced.kernel)


def test_views_of_the_same_memory_are_told_apart(forced):
    x, b = normal(forced.device, 600, 600), normal(forced.device, 600, 40)
    views = [x[:300], x[::2], x[:, :300], x.T[:300], x.view(torch.float16).clamp(-1, 1), x[1:]]
    for view in [*views, x.view(2, 300, 600), x.expand(2, 600, 600).mT]:
        other = b[: view.shape[-1]].to(view.dtype)
        assert_like_separate_calls([(x, b), (view, other)], forced.kernel)


def test_bad_arguments_are_refused(device):
    a = normal(device, 8, 8)
    with pytest.raises(RuntimeError, match="equally many"):
        ops._sibling_products([a, a], [a], [None], [None], wide=[False])
    with pytest.raises(RuntimeError, match="takes matrices"):
        siblings([(a, a), (a, a[0])])


def test_the_flop_counter_adds_them_up():
    a = normal("cpu", 8, 16)
    with FlopCounterMode(display=False) as counter:
        siblings([(a, a.T), (a.T, a)])
    assert counter.get_total_flops() == 2 * 8 * 16 * (8 + 16)


@pytest.mark.gpu
def test_a_layers_gradients_are_siblings_unless_they_are_differentiated(hopper):
    x, weight = normal("cuda", 3, 200, 520), normal("cuda", 584, 520)
    upstream = normal("cuda", 3, 200, 584)
    layer = partial(tcmm.linear, precision="fp8", kernel=CASTING[0])
    step = partial(with_gradients, layer, (x, weight), upstream)
    assert primitives_called(step)["sibling_products"] == 1

    leaves = [tensor.requires_grad_() for tensor in (x, weight)]
    separate = torch.autograd.grad(layer(*leaves), leaves, upstream, create_graph=True)
    for got, wanted in zip(step()[1:], separate, strict=True):
        assert wanted.requires_grad
        expect_equal(got, wanted.detach())


@pytest.mark.gpu
def test_nothing_is_cast_twice(hopper):
    a = normal("cuda", 600, 600)
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        siblings([(a, a), (a.T, a.T), (a, a.T)], CASTING[0])
    assert sum("to_fp8" in event.name for event in trace.events()) == 1
