"""The values of experts and of its primitives. Nothing here calls cuBLAS."""

import functools
import itertools
import math

import pytest
import torch

import torch_tcmm as tcmm
from tests.experts.support import (
    EDGES,
    FEW,
    FORMS,
    Target,
    assert_equal,
    assert_follows_reference,
    assert_near,
    check_grouped,
    expected_of_experts,
    expert_inputs,
    integers,
    moved,
    routing,
    with_gradients,
)
from tests.support import paths
from tests.support.graphs import captured
from tests.support.tensors import copy_as
from torch_tcmm._library import ops


@functools.lru_cache(maxsize=16)
def expert_case(activation, *shape):
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        inputs = expert_inputs(*shape)
        upstream = integers(*inputs[0].shape)
    return inputs, upstream, expected_of_experts(inputs, upstream, activation=activation)


def check_experts(target, dtype, *shape, activation="silu"):
    """With gradients and without, since inference keeps no pre-activations."""
    __tracebackhide__ = True
    inputs, upstream, expected = expert_case(activation, *shape)
    tensors = moved(inputs, target.device, dtype)
    options, label = {"activation": activation, "kernel": target.kernel}, (dtype, shape[1:])
    with torch.no_grad():
        assert_near([tcmm.experts(*tensors, **options)], expected[:1], dtype, label)
    assert_near(with_gradients(tcmm.experts, tensors, upstream, **options), expected, dtype, label)


def test_expert_sizes_around_every_edge(configuration):
    hidden, inner = (456, 136) if configuration.device == "cuda" else (8, 8)
    for dtype in configuration.dtypes:
        check_experts(configuration, dtype, EDGES, 4, hidden, inner, 300)
        check_experts(configuration, dtype, FEW, 2, 72, 40, 0)


def test_each_block_takes_many_tiles(configuration):
    if configuration.device == "cpu":
        pytest.skip("the CPU has no tiles")
    check_experts(configuration, configuration.dtypes[0], EDGES * 2, 8, 72, 776, 0)


def test_every_activation(configuration):
    for activation in ("relu", "gelu", "gelu_tanh"):
        check_experts(configuration, configuration.dtypes[0], FEW, 2, 72, 40, activation=activation)


def test_unusual_routing(family):
    for sizes, k, skipped in [
        ((0, 600, 0), 1, 0),
        ((1, 0, 1, 1, 0, 1), 4, 0),
        ((0, 0), 2, 10),
        ((40,) * 5, 40, 0),
        (tuple(expert * 7 % 3 for expert in range(1100)), 3, 7),
    ]:
        check_experts(family, family.dtypes[0], sizes, k, 16, 8, skipped)


def test_unaligned_sizes(family):
    for dtype, (hidden, inner) in itertools.product(family.dtypes, [(3, 2), (67, 33), (64, 20)]):
        check_experts(family, dtype, FEW, 3, hidden, inner)


def test_every_layout(family):
    inputs, upstream, expected = expert_case("silu", FEW, 2, 72, 40)
    dtype = family.dtypes[0]
    for view in ("N", "T", "N+aligned+gaps", "T+aligned", "N+odd", "N+offset", "N+step", "N+heads"):
        *tensors, gradient = (
            copy_as(tensor.detach(), view, family.device).requires_grad_(tensor.requires_grad)
            for tensor in moved((*inputs, upstream), family.device, dtype)
        )
        results = with_gradients(tcmm.experts, tensors, gradient.detach(), kernel=family.kernel)
        assert_near(results, expected, dtype, view)


def test_an_int32_index_and_float32_routing_weights(device):
    inputs, upstream, expected = expert_case("silu", FEW, 2, 72, 40)
    tensors = moved(inputs[:3], device, torch.bfloat16)
    tensors += moved((inputs[3].int(), inputs[4]), device, torch.float32)
    results = with_gradients(tcmm.experts, tensors, upstream)
    assert [result.dtype for result in results] == [torch.bfloat16] * 4 + [torch.float32]
    assert_near(results, expected, torch.bfloat16)


def test_what_is_skipped_or_unused_is_never_read(family):
    x, gate_up, down, index, weight = expert_inputs(FEW, 2, 72, 40, skipped=20)
    index[3], index[4, 0], index[5, 1] = len(FEW), 2**31 - 1, 2**32
    upstream, dtype = integers(*x.shape), family.dtypes[0]
    expected = expected_of_experts((x, gate_up, down, index, weight), upstream)
    x[3] = upstream[3] = gate_up[1] = down[1] = weight[index >= len(FEW)] = math.nan
    tensors = moved((x, gate_up, down, index, weight), family.device, dtype)
    results = with_gradients(tcmm.experts, tensors, upstream, kernel=family.kernel)
    assert_near(results, expected, dtype)
    result, of_x, of_gate_up, of_down, of_weight = (tensor.cpu() for tensor in results)
    for zeros in (result[3], of_x[3], of_gate_up[1], of_down[1], of_weight[index >= len(FEW)]):
        assert not zeros.any()


def test_sizes_of_zero(device):
    for tokens, k, experts, hidden, inner in 8 * (1 - torch.eye(5, dtype=torch.int64)).numpy():
        shapes = [(tokens, hidden), (experts, 2 * inner, hidden), (experts, hidden, inner)]
        index = torch.zeros(tokens, k, dtype=torch.int64)
        inputs = (*map(torch.ones, shapes), index, torch.ones(tokens, k))
        tensors = moved(inputs, device, torch.bfloat16)
        results = with_gradients(tcmm.experts, tensors, inputs[0])
        assert [result.shape for result in results] == [shapes[0], *shapes, index.shape]
        assert not any(result.any() for result in results)


def test_only_some_inputs_need_gradients(device):
    inputs, upstream, expected = expert_case("silu", FEW, 2, 72, 40)
    for result, place in enumerate((0, 1, 2, 4), start=1):
        tensors = [tensor.detach() for tensor in moved(inputs, device, torch.bfloat16)]
        tensors[place].requires_grad_()
        results = with_gradients(tcmm.experts, tensors, upstream)
        assert_near(results, [expected[0], expected[result]], torch.bfloat16, place)


def test_routing_is_a_stable_sort(device):
    for (tokens, k, experts), dtype in itertools.product(
        [(1, 8, 128), (7, 3, 1), (129, 8, 160), (3000, 4, 5000), (33000, 8, 64)],
        (torch.int32, torch.int64),
    ):
        index = torch.randint(experts + 1, (tokens, k))
        offs, rows = ops._route(index.to(device, dtype), experts)
        places = index.flatten().argsort(stable=True).argsort().view(tokens, k)
        assert (offs.dtype, rows.dtype) == (torch.int32, torch.int32)
        assert_equal(offs, index.flatten().bincount(minlength=experts)[:experts].cumsum(0))
        assert_equal(rows, places.where(index < experts, ~places))


def test_spreading_and_summing_rows(device):
    index = routing(FEW, 3, skipped=8)
    _, rows = ops._route(index.to(device), len(FEW))
    is_kept, places = (index < len(FEW))[..., None], rows.where(rows >= 0, ~rows).cpu()
    for dtype, width, is_weighted in itertools.product(paths.FLOATS, (5, 2056), (False, True)):
        x, y = integers(len(index), width), integers(index.numel(), width)
        y[sum(FEW) :] = math.nan
        weight = integers(*index.shape) if is_weighted else None
        factors = weight[..., None] if is_weighted else 1
        given_x, given_y, given_weight = moved((x, y, weight), device, dtype)
        spread = ops._spread_rows(given_x, rows, given_weight).cpu()
        assert_equal(spread[places], (factors * x[:, None]).where(is_kept, 0), (dtype, width))
        summed = ops._sum_rows(given_y, rows, given_weight)
        assert_equal(summed, (factors * y[places]).where(is_kept, 0).sum(1), (dtype, width))


def normal_inputs(dtype, tokens=3000, experts=16, k=4, hidden=520, inner=200):
    """Unlike small integers, these show any change in the order of a sum."""
    weights = torch.randn(experts, 2 * inner, hidden) / 16, torch.randn(experts, hidden, inner) / 16
    weight, index = torch.rand(tokens, experts).topk(k)
    return moved((torch.randn(tokens, hidden), *weights, index, weight), "cuda", dtype)


def of_tokens(tensors, tokens, **options):
    """The result and the gradients that belong to single tokens."""
    x, gate_up, down, index, weight = tensors
    chosen = (x[tokens], gate_up.detach(), down.detach(), index[tokens], weight[tokens])
    results = with_gradients(tcmm.experts, chosen, x[tokens].detach(), **options)
    with torch.no_grad():
        return [*results, tcmm.experts(*chosen, **options)]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_bits_repeat(dtype):
    tensors = normal_inputs(dtype)
    first, *others = (with_gradients(tcmm.experts, tensors, tensors[0].detach()) for _ in range(4))
    assert all(all(map(torch.equal, first, other)) for other in others)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [*paths.HALVES, torch.float32])
def test_an_invariant_token_ignores_the_others(dtype):
    tensors = normal_inputs(dtype)
    whole = of_tokens(tensors, slice(None), batch_invariant=True)
    for tokens in (slice(0, 1), slice(2999, 3000), slice(1234, 1241), slice(100, 400)):
        for place, part in enumerate(of_tokens(tensors, tokens, batch_invariant=True)):
            assert_equal(part, whole[place][tokens], (tokens, place))


@pytest.mark.gpu
def test_every_wgmma_configuration_gives_the_same_invariant_bits():
    if not paths.is_timed_card():
        pytest.skip("needs Hopper")
    tensors = normal_inputs(torch.bfloat16)
    whole = of_tokens(tensors, slice(None), batch_invariant=True)
    for name in (name for name in paths.GROUPED if name.startswith("wgmma")):
        for tokens in (slice(None), slice(5, 12)):
            parts = of_tokens(tensors, tokens, batch_invariant=True, kernel=name)
            for place, part in enumerate(parts):
                assert_equal(part, whole[place][tokens], (name, tokens, place))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("sizes", [(1, 0, 2, 1), EDGES[7:]], ids=["decoding", "training"])
def test_a_cuda_graph_replays_it_on_new_routing(sizes, dtype):
    x, gate_up, down, index, weight = expert_inputs(sizes, 4, 72, 40, skipped=0)
    upstream = integers(*x.shape).to("cuda", dtype)
    assert_follows_reference(tcmm.experts, (x, gate_up, down, index, weight), "cuda", dtype)
    tensors = moved((x, gate_up, down, index, weight), "cuda", dtype)
    graph, results = captured(lambda: with_gradients(tcmm.experts, tensors, upstream))
    for other in (index, torch.randint_like(index, len(sizes) + 1), torch.ones_like(index)):
        tensors[3].copy_(other)
        graph.replay()
        expected = expected_of_experts((x, gate_up, down, other, weight), upstream)
        assert_near(results, expected, dtype)


@pytest.mark.gpu
def test_the_tests_above_reach_every_configuration():
    """A name that does not suit a call forces only its family, so it could go untested."""
    missed = []
    for name, config in paths.GROUPED.items():
        dtype = config.dtypes[0]
        # The large WMMA tile is a swizzled one.
        like = "wmma_swizzled_128x128" if name == "wmma_grouped_128x128" else config.family
        if not paths.refusal(paths.Path(like, dtype)):
            with tcmm.record() as products:
                check_experts(Target("cuda", name, ()), dtype, FEW, 2, 72, 40, 0)
                for form in FORMS:
                    check_grouped(Target("cuda", name, ()), dtype, form, FEW, 72, 264, bias=True)
            if name not in {product.kernel for product in products}:
                missed.append(name)
    assert not missed
