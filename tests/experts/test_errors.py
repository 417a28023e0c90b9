"""Each bad argument gets a message that names it."""

import pytest
import torch
from torch.autograd import forward_ad

import torch_tcmm as tcmm
from tests.experts.support import FORMS, grouped_inputs, offsets
from tests.integration.processes import run_until_assertion
from tests.support.tracing import gpu_kernels

ones = torch.ones
GROUPED = {"a": ones(5, 4), "b": ones(2, 4, 3), "offs": offsets([2, 3])}
EXPERTS = {
    "x": ones(5, 4),
    "gate_up_weight": ones(2, 6, 4),
    "down_weight": ones(2, 4, 3),
    "index": ones(5, 2, dtype=torch.int64),
    "weight": ones(5, 2),
}

BAD_GROUPED = [
    ({"a": ones(5, 6)}, "inner sizes"),
    ({"a": ones(4)}, "a 2-D and a 2-D or 3-D operand"),
    ({"a": ones(2, 5, 4)}, "a 2-D and a 2-D or 3-D operand"),
    ({"a": ones(5, 4).double()}, "same dtype"),
    ({"a": ones(5, 4).int(), "b": ones(2, 4, 3).int()}, "floating-point inputs"),
    ({"b": ones(3, 4, 3)}, "offs has 2 groups"),
    ({"b": ones(2, 4, 3, device="meta")}, "meta"),
    ({"offs": offsets([2, 3]).long()}, "offs must be a 1-D int32 tensor"),
    ({"offs": offsets([2, 3])[None]}, "offs must be a 1-D int32 tensor"),
    ({"offs": offsets([2, 3], "meta")}, "offs is on meta"),
    ({"bias": ones(3)}, r"bias of shape \[3\] must be \[2, 3\]"),
    ({"bias": ones(2, 3).half()}, "bias is float16"),
    ({"out_dtype": torch.float16}, "out_dtype"),
    ({"precision": "exact"}, "precision"),
    ({"kernel": "quickest"}, "kernel"),
]
BAD_EXPERTS = [
    ({"x": ones(5, 7)}, "gate_up_weight"),
    ({"x": ones(1, 5, 4)}, r"must be \[tokens, width\]"),
    ({"x": ones(5, 4).double()}, "same dtype"),
    ({"x": ones(5, 4).int()}, "floating-point inputs"),
    ({"gate_up_weight": ones(2, 7, 4)}, r"2 \* inner"),
    ({"down_weight": ones(2, 3, 4)}, r"down_weight of shape .* must be \[2, 4, 3\]"),
    ({"down_weight": ones(2, 4, 3).half()}, "down_weight is float16"),
    ({"down_weight": ones(2, 4, 3, device="meta")}, "down_weight is on meta"),
    ({"index": ones(5, 2)}, "index must be .* integers"),
    ({"index": ones(4, 2).long()}, "index of shape"),
    ({"index": ones(5, 2, device="meta").long()}, "index is on meta"),
    ({"weight": ones(5, 3)}, "weight of shape"),
    ({"weight": ones(5, 2).half()}, "weight is float16"),
    ({"activation": "tanh"}, "activation"),
    ({"precision": "exact"}, "precision"),
]


def refusals(device):
    """Each bad call, as its function, its arguments and its message."""

    def placed(value):
        return value.to(device) if isinstance(value, torch.Tensor) and value.is_cpu else value

    for function, good, bad in (
        (tcmm.grouped_mm, GROUPED, BAD_GROUPED),
        (tcmm.experts, EXPERTS, BAD_EXPERTS),
    ):
        for changes, message in bad:
            yield function, {name: placed(v) for name, v in (good | changes).items()}, message


def assert_refused(calls):
    for function, arguments, message in calls:
        with pytest.raises(RuntimeError, match=message):
            function(**arguments)


def test_bad_arguments():
    assert_refused(refusals("cpu"))


@pytest.mark.gpu
def test_bad_arguments_raise_before_any_launch():
    calls = list(refusals("cuda"))
    on_gpu = {name: tensor.cuda() for name, tensor in (GROUPED | EXPERTS).items()}
    for function, good, name in (
        (tcmm.grouped_mm, GROUPED, "offs"),
        (tcmm.experts, EXPERTS, "index"),
    ):
        arguments = {key: good[key] if key == name else on_gpu[key] for key in good}
        calls.append((function, arguments, f"{name} is on cpu"))
    assert gpu_kernels(lambda: assert_refused(calls)) == []


@pytest.mark.parametrize("form", FORMS)
def test_bad_offsets_raise_on_the_cpu(form):
    a, b, _, _ = grouped_inputs(form, (2, 3))
    for ends in ([3, 2], [-1, 5], [2, 6]):
        with pytest.raises(RuntimeError, match="offs"):
            tcmm.grouped_mm(a, b, torch.tensor(ends, dtype=torch.int32))


def test_a_sparse_input_is_named_without_gradients_too():
    with torch.no_grad(), pytest.raises(RuntimeError, match="to_dense"):
        tcmm.experts(**EXPERTS | {"x": EXPERTS["x"].to_sparse()})


def test_a_negative_index_raises_on_the_cpu():
    with pytest.raises(RuntimeError, match="index"):
        tcmm.experts(**EXPERTS | {"index": -EXPERTS["index"]})


BAD_VALUES_ON_A_GPU = """
x, weights = (torch.ones(shape, device="cuda").bfloat16() for shape in [(300, 64), (4, 128, 64)])
offs = torch.tensor([200, -5, 2**31 - 1, 100], dtype=torch.int32, device="cuda")
index = torch.full((300, 64), -(2**40), device="cuda")
"""


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("grouped_mm(x, weights.mT, offs)", "offs"),
        ("experts(x, weights, weights[:, :64], index, x)", "index"),
        ("experts(x[:4], weights, weights[:, :64], index[:4], x[:4])", "index"),
    ],
    ids=["offs", "index", "few tokens"],
)
def test_a_bad_value_trips_a_device_side_assertion(call, name):
    printed = run_until_assertion(BAD_VALUES_ON_A_GPU, f"torch_tcmm.{call}.cpu()")
    assert "device-side assert" in printed
    assert any("Assertion" in line and name in line for line in printed.splitlines())


@pytest.mark.parametrize(
    ("function", "good"), [(tcmm.grouped_mm, GROUPED), (tcmm.experts, EXPERTS)]
)
def test_transforms_that_it_lacks(function, good):
    first, *others = good.values()
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode"):
        function(forward_ad.make_dual(first, first), *others)
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.func.grad(lambda first: function(first, *others).sum())(first)
    with pytest.raises(RuntimeError, match="do not support vmap"):
        torch.vmap(lambda first: function(first, *others))(first[None])
