"""Each bad argument gets a message that names it."""

import pytest
import torch
from torch.autograd import forward_ad

import torch_tcmm as tcmm
from tests.cross_entropy.support import inputs
from tests.integration.processes import run_until_assertion

X, WEIGHT, TARGET = torch.ones(3, 4), torch.ones(5, 4), torch.zeros(3, dtype=torch.int64)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": torch.ones(3, 6)}, "does not fit weight"),
        ({"x": X.double()}, "x and weight must have the same dtype"),
        ({"x": X.int(), "weight": WEIGHT.int()}, "floating-point inputs, but x is int32"),
        ({"weight": WEIGHT[0]}, r"must be \[classes, in_features\]"),
        ({"weight": WEIGHT[:0]}, "at least one class"),
        ({"bias": torch.ones(3, 5)}, r"bias of shape \[3, 5\] must be \[5\]"),
        ({"target": torch.ones(3, 5)}, "class indices, which are integers, but is float32"),
        ({"target": TARGET[:2]}, "must have the shape of x"),
        ({"target": TARGET.to("meta")}, "target is on meta"),
        ({"target": TARGET + 5}, "target is out of range"),
        ({"target": TARGET - 1}, "target is out of range"),
        ({"reduction": "average"}, "'mean', 'sum' or 'none', but is 'average'"),
        ({"label_smoothing": 1.5}, "label_smoothing must be between 0 and 1"),
        ({"softcap": 0.0}, "softcap must be positive"),
        ({"softcap": float("nan")}, "softcap must be positive"),
        ({"precision": "exact"}, "precision"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(RuntimeError, match=message):
        tcmm.linear_cross_entropy(**{"x": X, "weight": WEIGHT, "target": TARGET, **changes})


def test_derivatives_that_it_lacks():
    x, weight, target, _ = inputs()
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(tcmm.linear_cross_entropy(x, weight, target), x, create_graph=True)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode"):
        tcmm.linear_cross_entropy(forward_ad.make_dual(x, x), weight, target)
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.func.grad(tcmm.linear_cross_entropy)(x, weight, target)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_bad_target_trips_a_device_side_assertion():
    printed = run_until_assertion(
        'x = torch.ones(4, 8, device="cuda")',
        'torch_tcmm.linear_cross_entropy(x, x, torch.tensor([0, 1, 2, 2**40], device="cuda"))'
        ".item()",
    )
    assert "device-side assert" in printed
    assert "target is out of range" in printed
