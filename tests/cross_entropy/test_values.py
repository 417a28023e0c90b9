"""The loss and its gradients against float64, on the CPU and on a GPU."""

import pytest
import torch
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.cross_entropy.support import (
    IGNORED,
    assert_follows_reference,
    inputs,
    reference,
    with_gradients,
)
from tests.support.tracing import peak_bytes
from torch_tcmm._library import ops

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_each_reduction(path, dtype, reduction, device):
    upstream = torch.randn(37) if reduction == "none" else torch.tensor(-1.7)
    tensors = inputs(dtype=dtype, device=device)
    assert_follows_reference(path, *tensors, reduction=reduction, upstream=upstream)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {"label_smoothing": 0.1},
        {"label_smoothing": 1.0},
        {"softcap": 1.5},
        {"softcap": 30.0, "label_smoothing": 0.2},
    ],
    ids=str,
)
def test_smoothing_and_soft_cap(path, dtype, options, device):
    assert_follows_reference(path, *inputs(dtype=dtype, device=device), **options)


# On an H100, two rows of up to 57,000 halves fit an SM's shared memory, and one of 116,000.
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("classes", [2, 7, 8, 9, 64, 1025, 4096, 50257, 65536, 151936])
def test_rows_of_any_length(path, dtype, classes, device):
    x, weight, target, bias = inputs(6, classes, dtype=dtype, device=device)
    target[1], target[2] = 0, classes - 1
    assert_follows_reference(path, x, weight, target, bias)


@pytest.mark.parametrize("dtype", DTYPES[:3], ids=str)
def test_logits_in_the_hundreds(path, dtype, device):
    x, weight, target, bias = inputs(dtype=dtype, device=device, size=256)
    assert (x @ weight.T).max() > 500
    assert_follows_reference(path, x, weight, target, bias)


def test_classes_masked_by_an_infinite_bias(path, device):
    x, weight, target, bias = inputs(device=device)
    bias.data[:500] = -torch.inf
    assert_follows_reference(path, x, weight, target.clamp(min=500), bias)


def test_a_nan_spoils_only_its_own_token(device):
    x, weight, target, _ = inputs(device=device)
    x.data[3, 0] = torch.nan
    losses = tcmm.linear_cross_entropy(x, weight, target, reduction="none")
    assert losses.isnan().nonzero().tolist() == [[3]]


@pytest.mark.parametrize("dtype", DTYPES[:2], ids=str)
def test_no_small_gradient_is_dropped(path, dtype, device):
    """These classes' probabilities are near 1e-9, far below float16's least number."""
    x, weight, target, bias = inputs(64, 256, dtype=dtype, device=device, size=0)
    bias.data[128:] = -16
    scale = torch.tensor(2.0**18)
    options = {"upstream": scale, "reduction": "sum"}
    weight.requires_grad_(False)
    *_, of_bias = with_gradients(path, x, weight, target % 128, bias, **options)
    *_, expected = with_gradients(reference, x, weight, target % 128, bias.double(), **options)
    assert_close(of_bias[128:].double(), expected[128:], rtol=0.01, atol=0)


@pytest.mark.parametrize("wanted", range(3))
def test_one_gradient_at_a_time(path, wanted, device):
    x, weight, target, bias = inputs(device=device)
    for index, tensor in enumerate((x, weight, bias)):
        tensor.requires_grad_(index == wanted)
    assert_follows_reference(path, x, weight, target, bias)


@pytest.mark.parametrize("classes", [1000, 1003])
@pytest.mark.parametrize("keep_slopes", [False, True])
def test_kept_logits_are_the_layers(classes, keep_slopes, device):
    x, weight, target, bias = inputs(classes=classes, dtype=torch.bfloat16, device=device)
    *_, logits = ops._cross_entropy(
        x, weight, target, bias, keep_slopes=keep_slopes, keep_logits=True, softcap=2.0
    )
    assert logits.is_contiguous()
    assert torch.equal(logits, torch.nn.functional.linear(x, weight, bias))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_more_logits_than_it_holds_at_once(reduction, device):
    tokens = 601 if device == "cpu" else 11001
    upstream = torch.randn(tokens) if reduction == "none" else None
    tensors = inputs(tokens, 50257, dtype=torch.bfloat16, device=device)
    assert_follows_reference(
        tcmm.linear_cross_entropy, *tensors, reduction=reduction, upstream=upstream
    )


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_views_of_any_layout(reduction, device):
    x, weight, target, bias = inputs(6 * 8, 2 * 101, device=device)
    x, target = x.view(6, 8, 16).transpose(0, 1)[1:, :, 1:], target.view(6, 8).T[1:] % 101
    weight, bias = weight.T.contiguous().T[::2, :-1], bias[1::2]
    upstream = torch.randn(7, 6) if reduction == "none" else None
    assert_follows_reference(
        tcmm.linear_cross_entropy, x, weight, target, bias, reduction=reduction, upstream=upstream
    )


def test_one_token_with_no_dimension_and_no_bias(device):
    x, weight, target, _ = inputs(device=device)
    assert_follows_reference(tcmm.linear_cross_entropy, x[1], weight, target[1], None)


def test_another_ignore_index_and_a_narrow_target(device):
    x, weight, target, _ = inputs(classes=5, device=device)
    target = target.clamp(min=0)
    loss = tcmm.linear_cross_entropy(x, weight, target.to(torch.uint8), ignore_index=3)
    assert_close(loss, reference(x, weight, target, ignore_index=3).float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("tokens", [0, 4, 3000])
def test_the_mean_of_nothing_is_nan_with_no_gradient(tokens, dtype, path, device):
    x, weight, target, bias = inputs(tokens, dtype=dtype, device=device)
    target.fill_(IGNORED)
    loss, *gradients = with_gradients(tcmm.linear_cross_entropy, x, weight, target, bias)
    assert loss.isnan()
    total, *more = with_gradients(path, x, weight, target, bias, reduction="sum")
    assert total == 0
    assert not any(gradient.any() for gradient in gradients + more)


def test_the_bits_repeat(path, device):
    x, weight, target, bias = inputs(300, 20011, 64, torch.bfloat16, device)
    x.data.normal_()
    first, second = (with_gradients(path, x, weight, target, bias) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.gpu
def test_a_tokens_loss_is_batch_invariant():
    x, weight, target, _ = inputs(3000, 50257, 256, torch.bfloat16, "cuda")
    x.data.normal_()
    few, many = (
        tcmm.linear_cross_entropy(x[:n], weight, target[:n], reduction="none", batch_invariant=True)
        for n in (3, 3000)
    )
    assert torch.equal(few, many[:3])


@pytest.mark.gpu
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_it_holds_at_most_a_gigabyte_of_logits(reduction):
    x, weight, target, _ = inputs(16384, 151936, 16, torch.bfloat16, "cuda")

    def step():
        tcmm.linear_cross_entropy(x, weight, target, reduction=reduction).sum().backward()

    assert peak_bytes(step) < 1.1e9
