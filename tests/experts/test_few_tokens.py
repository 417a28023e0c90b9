"""The two kernels that run an expert layer on a few tokens, without gradients."""

import itertools
import math

import pytest
import torch

import torch_tcmm as tcmm
from tests.experts.support import assert_equal, assert_near, expert_inputs, experts_reference, moved
from tests.support import paths
from tests.support.graphs import captured
from tests.support.tensors import copy_as

pytestmark = pytest.mark.gpu

KERNELS = {"experts_few_tokens"}


@pytest.fixture(autouse=True)
def _inference():
    if paths.family_refusal("wmma"):
        pytest.skip("needs code for compute capability 8.0")
    with torch.no_grad():
        yield


def layer(tokens, k=3, experts=6, hidden=72, inner=40):
    """A token may choose an expert twice, and some slots are skipped."""
    sizes = (tokens * k, *[0] * (experts - 1))
    x, gate_up, down, index, weight = expert_inputs(sizes, k, hidden, inner, skipped=0)
    return x, gate_up, down, torch.randint_like(index, experts + 1), weight


def run(tensors, **options):
    with tcmm.record() as products:
        result = tcmm.experts(*tensors, **options)
    return result, {product.kernel for product in products}


def check(inputs, dtype=torch.bfloat16, **options):
    __tracebackhide__ = True
    tensors = [copy_as(tensor, "N") for tensor in moved(inputs, "cuda", dtype)]
    result, kernels = run(tensors, **options)
    assert kernels == KERNELS
    label = dtype, inputs[1].shape, inputs[3].shape
    assert_near([result], [experts_reference(*inputs, **options)], dtype, label)


@pytest.mark.parametrize("dtype", paths.HALVES)
def test_every_count_of_tokens(dtype):
    for tokens in range(1, 17):
        check(layer(tokens), dtype)


def test_widths_around_every_edge():
    sizes = (8, 120, 136, 1032, 2312)
    for hidden, inner, tokens in itertools.product(sizes, sizes, (3, 11)):
        check(layer(tokens, 2, 3, hidden, inner))


def test_many_slots_and_many_experts():
    for tokens, k, experts in [(16, 16, 700), (1, 256, 300), (5, 51, 2), (16, 1, 1)]:
        check(layer(tokens, k, experts))


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh"])
def test_every_activation(activation):
    check(layer(9), activation=activation)


def test_views_an_int32_index_and_float32_routing_weights():
    inputs = layer(7)
    x, gate_up, down = moved(inputs[:3], "cuda", torch.bfloat16)
    index, weight = moved((inputs[3].int(), inputs[4]), "cuda", torch.float32)
    for view in ("T", "N+odd", "N+offset"):
        weights = (copy_as(w, "N+aligned+gaps") for w in (gate_up, down))
        tensors = copy_as(x, view), *weights, copy_as(index, view), copy_as(weight, view)
        result, kernels = run(tensors)
        assert kernels == KERNELS
        assert_near([result], [experts_reference(*inputs)], torch.bfloat16, view)


def test_nan_reaches_only_the_tokens_that_meet_it():
    x, gate_up, down, index, weight = inputs = layer(12)
    index[index == 1] = 0
    index[2, 0], index[3], index[4, 1] = 1, 2**32, len(down)
    expected = experts_reference(*inputs)
    expected[2] = expected[9] = 0
    index[9, 0] = 0
    x[3] = x[9] = gate_up[1] = down[1] = weight[index >= len(down)] = math.nan
    result = run(moved(inputs, "cuda", torch.bfloat16))[0].cpu()
    assert result.isnan().all(1).nonzero().flatten().tolist() == [2, 9]
    result[2] = result[9] = 0
    assert_near([result], [expected], torch.bfloat16)
    assert not result[3].any()


def test_layers_in_a_cuda_graph_follow_new_routing_with_the_same_bits():
    """Each kernel starts before the last has ended, and must see what that one wrote."""
    inputs = layer(10, 4, 24, 1056, 520)
    x, gate_up, down, index, weight = moved(inputs, "cuda", torch.bfloat16)

    def three_layers(wait):
        y = x
        for turn in range(3):
            y = tcmm.experts(y, gate_up, down, (index + turn) % 25, weight / 2)
            wait()
            y = tcmm.experts(y, gate_up, down, index, weight)
        return y

    graph, result = captured(lambda: three_layers(wait=lambda: None))
    for _ in range(5):
        index.random_(25)
        graph.replay()
        assert result.isfinite().all()
        assert_equal(result, three_layers(wait=torch.cuda.synchronize))


def test_other_calls_run_as_grouped_products():
    for inputs, dtype, options in [
        (layer(17), torch.bfloat16, {}),
        (layer(16, 17), torch.bfloat16, {}),
        (layer(4, hidden=68), torch.bfloat16, {}),
        (layer(4), torch.float32, {}),
        (layer(4), torch.bfloat16, {"batch_invariant": True}),
        (layer(4), torch.bfloat16, {"kernel": "wmma"}),
    ]:
        result, kernels = run(moved(inputs, "cuda", dtype), **options)
        assert all("_grouped_" in kernel for kernel in kernels)
        assert_near([result], [experts_reference(*inputs)], dtype, options)
