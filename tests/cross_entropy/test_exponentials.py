"""The bfloat16 loss on Hopper, whose product stores exponentials in place of logits."""

from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.cross_entropy import support
from tests.cross_entropy.support import PATHS, assert_follows_reference, reference, with_gradients
from tests.support import paths
from torch_tcmm._library import ops

pytestmark = pytest.mark.gpu

KERNEL = paths.EXPONENTIAL  # At most of these sizes the planner would choose a separate pass
inputs = partial(support.inputs, dtype=torch.bfloat16, device="cuda")


@pytest.fixture(autouse=True)
def _on_hopper():
    if not paths.is_timed_card():
        pytest.skip("needs a Hopper GPU and build")


def on_kernel(path, kernel=KERNEL):
    def loss(*tensors, **options):
        with tcmm.record() as products:
            value = path(*tensors, kernel_name=kernel, **options)
        assert KERNEL in [product.kernel for product in products]
        return value

    return loss


@pytest.fixture(params=["kept", "chunked"])
def loss(request):
    return on_kernel(PATHS[request.param])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_each_reduction(loss, reduction):
    upstream = torch.randn(37) if reduction == "none" else torch.tensor(-1.7)
    assert_follows_reference(loss, *inputs(), reduction=reduction, upstream=upstream)


@pytest.mark.parametrize("classes", [7, 8, 62, 63, 191, 192, 193, 384, 50257, 151936])
def test_rows_of_any_length(loss, classes):
    x, weight, target, bias = inputs(19, classes)
    target[1], target[2] = 0, classes - 1
    assert_follows_reference(loss, x, weight, target, bias)


@pytest.mark.parametrize("multicast", ["", "@2x1", "@1x2", "@2x2"])
def test_edges_and_many_waves(multicast):
    loss = on_kernel(PATHS["kept"], KERNEL + multicast)
    for shape in [(2, 8, 8), (65, 200, 72), (129, 577, 200), (3001, 4001, 64)]:
        x, weight, target, _ = inputs(*shape)
        assert_follows_reference(loss, x, weight, target, None)


def test_a_transposed_weight_and_a_strided_bias(loss):
    x, weight, target, bias = inputs(40, 2000)
    assert_follows_reference(loss, x, weight[:1000].T.contiguous().T, target % 1000, bias[::2])


# From 16 on, some tiles of some rows need shifts of their own.
@pytest.mark.parametrize("size", [8, 16, 32, 256, 2.0**40])
def test_large_logits(loss, size):
    assert_follows_reference(loss, *inputs(200, 3000, size=size))


@pytest.mark.parametrize("offset", [-512, 512])
def test_logits_that_share_an_offset(loss, offset):
    x, weight, target, bias = inputs()
    bias.data.fill_(offset)
    assert_follows_reference(loss, x, weight, target, bias)


def test_a_nearly_certain_target_keeps_its_loss_and_its_gradient(loss):
    x, weight, target, bias = inputs(size=0)
    bias.data[7] = 25
    target.fill_(7)
    value, *_, of_bias = with_gradients(loss, x, weight, target, bias)
    expected, *_, wanted = with_gradients(reference, x, weight, target, bias.double())
    assert_close(value.double(), expected, rtol=1e-4, atol=0)
    assert_close(of_bias.double(), wanted, rtol=0.02, atol=0)


def test_masked_classes(loss):
    x, weight, target, bias = inputs()
    bias.data[:500] = -torch.inf
    assert_follows_reference(loss, x, weight, target.clamp(min=500), bias)


@pytest.mark.parametrize("special", [-torch.inf, torch.inf, torch.nan])
def test_special_logits_give_pytorchs_losses(loss, special):
    x, weight, target, bias = inputs()
    bias.data[300], target[1] = special, 300
    expected = reference(x, weight, target, bias, reduction="none").float()
    assert_close(loss(x, weight, target, bias, reduction="none"), expected, equal_nan=True)


def test_kept_logits_are_the_layers():
    x, weight, target, bias = inputs(150, 1000)
    assert_follows_reference(on_kernel(PATHS["kept_with_logits"]), x, weight, target, bias)
    options = {"keep_slopes": True, "keep_logits": True, "kernel_name": KERNEL}
    *_, logits = ops._cross_entropy(x, weight, target, bias, **options)
    assert torch.equal(logits, functional.linear(x.double(), weight.double(), bias.double()).to(x))


@pytest.mark.parametrize("options", [{}, {"kernel": "wmma"}, {"batch_invariant": True}], ids=str)
def test_a_language_model_gets_it_unless_an_option_rules_it_out(options):
    x, weight, target, _ = inputs(2048, 32000, 512)
    with tcmm.record() as products:
        tcmm.linear_cross_entropy(x, weight, target, **options)
    assert (KERNEL in [product.kernel for product in products]) == (not options)
