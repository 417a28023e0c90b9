"""Inputs for the loss, its float64 reference, and each way in which it can reach its gradients."""

import torch
from torch.nn import functional

from torch_tcmm._library import ops

IGNORED = -100


def inputs(tokens=37, classes=1003, width=16, dtype=torch.float32, device="cpu", size=1.0):
    """x, weight, target and bias. The logits are exact in every dtype, and about ``size``."""

    def leaf(*shape, unit):
        return (torch.randint(-2, 3, shape) * unit).to(device, dtype).requires_grad_()

    target = torch.randint(classes, (tokens,)).to(device)
    target[::5] = IGNORED
    unit = size / 8
    return (
        leaf(tokens, width, unit=1),
        leaf(classes, width, unit=unit),
        target,
        leaf(classes, unit=unit),
    )


def reference(x, weight, target, bias=None, *, softcap=None, **options):
    logits = functional.linear(x.double(), weight.double(), None if bias is None else bias.double())
    if softcap:
        logits = softcap * torch.tanh(logits / softcap)
    loss = functional.cross_entropy(logits.reshape(-1, len(weight)), target.flatten(), **options)
    return loss.view(target.shape) if loss.dim() else loss


def with_gradients(function, x, weight, target, bias, *, upstream=None, **options):
    loss = function(x, weight, target, bias, **options)
    leaves = [tensor for tensor in (x, weight, bias) if tensor is not None and tensor.requires_grad]
    upstream = None if upstream is None else upstream.to(loss)
    return loss.detach(), *torch.autograd.grad(loss, leaves, upstream)


def assert_follows_reference(function, *tensors, **options):
    """The loss has float32's accuracy, and each gradient that of a few roundings to its dtype."""
    loss, *gradients = with_gradients(function, *tensors, **options)
    wide = [t if t is None or not t.is_floating_point() else t.double() for t in tensors]
    expected_loss, *expected = with_gradients(reference, *wide, **options)
    assert loss.dtype == torch.float32
    torch.testing.assert_close(loss.double(), expected_loss, rtol=1e-5, atol=1e-5)
    tolerance = max(2 * torch.finfo(tensors[0].dtype).eps, 2e-5)
    for gradient, wanted in zip(gradients, expected, strict=True):
        assert gradient.dtype == tensors[0].dtype
        assert (gradient - wanted).norm() <= tolerance * wanted.norm()


def by_primitive(**form):
    """The loss on a chosen path, which the public operator picks by size."""

    def loss(x, weight, target, bias, *, reduction="mean", **options):
        summed = reduction != "none"
        value, *_ = ops._cross_entropy(x, weight, target, bias, summed=summed, **form, **options)
        counted = target != options.get("ignore_index", IGNORED)
        return value / counted.sum() if reduction == "mean" else value

    return loss


PATHS = {
    "kept": by_primitive(keep_slopes=True),
    "kept_with_logits": by_primitive(keep_slopes=True, keep_logits=True),
    "chunked": by_primitive(),
}
