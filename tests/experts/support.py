"""Inputs for grouped products and expert layers, and their references: float64 loops on the CPU."""

import functools
import math
from typing import NamedTuple

import torch

import torch_tcmm as tcmm
from tests.ops import reference
from tests.support.tensors import copy_as

# Each form by its ragged dimension, with the layouts of `a` and `b` that are read in place.
FORMS = {"rows": ("N", "T"), "inner": ("T", "N"), "columns": ("N", "T")}

# Group sizes on both sides of every tile's edge, in no order.
EDGES = (65, 0, 255, 1, 128, 17, 2500, 63, 192, 15, 257, 0, 0, 127, 400, 16, 193, 64, 256, 129, 191)
FEW = (5, 0, 17, 1, 70, 0)


class Target(NamedTuple):
    """Where a test runs, and the dtypes that are served there."""

    device: str
    kernel: str | None
    dtypes: tuple[torch.dtype, ...]


def offsets(sizes, device="cpu"):
    return torch.tensor(sizes, dtype=torch.int64).cumsum(0).to(device, torch.int32)


def integers(*shape, unit=1.0):
    """Exact in every dtype, as their products and sums are in every accumulator."""
    return torch.randint(-3, 4, shape, dtype=torch.float64) * unit


def moved(tensors, device, dtype):
    """Copies that need gradients. Integer tensors keep their dtype."""

    def move(tensor):
        if not tensor.is_floating_point():
            return tensor.to(device)
        return tensor.detach().to(device, dtype, copy=True).requires_grad_()

    return [None if tensor is None else move(tensor) for tensor in tensors]


def with_gradients(function, tensors, upstream, **options):
    result = function(*tensors, **options)
    leaves = [tensor for tensor in tensors if tensor is not None and tensor.requires_grad]
    return [result.detach(), *torch.autograd.grad(result, leaves, upstream.to(result))]


def assert_equal(result, expected, label=""):
    """Bit for bit, once `expected` is rounded. NaN must stand in the same places."""
    __tracebackhide__ = True
    assert result.shape == expected.shape, label
    expected = expected.to(result)
    wrong = (result != expected) & ~(result.isnan() & expected.isnan())
    if wrong.any():
        places = wrong.nonzero()
        first = tuple(places[0].tolist())
        raise AssertionError(
            f"{label}: {len(places)} of {list(result.shape)} are wrong, within "
            f"{places.amin(0).tolist()} to {places.amax(0).tolist()}; "
            f"{first} is {result[first].item()}, not {expected[first].item()}"
        )


def grouped_inputs(form, sizes, k=24, n=40, tail=0, bias=False):
    """a, b, offs and bias. `tail` lines of NaN follow the last group.

    Where the inner dimension is the ragged one, `k` is the result's height.
    """
    groups, lines = len(sizes), sum(sizes)

    def ragged(width):
        return torch.cat([integers(lines, width), torch.full((tail, width), math.nan)])

    if form == "rows":
        a, b = ragged(k), integers(groups, n, k).mT
    elif form == "inner":
        a, b = ragged(k).T, ragged(n)
    else:
        a, b = integers(groups, n, k), ragged(k).T
    return a, b, offsets(sizes), integers(groups, n) if bias else None


def grouped_reference(a, b, offs, bias=None):
    if a.dim() == 3:
        return grouped_reference(b.T, a.mT, offs, bias).T
    ends = [0, *offs.tolist(), len(a) if b.dim() == 3 else len(b)]
    sizes = torch.tensor(ends).diff().tolist()
    biases = [0] * len(offs) if bias is None else bias.unbind()
    if b.dim() == 3:
        groups = zip(a.split(sizes), b.unbind(), biases, strict=False)
        return torch.cat([*(x @ y + z for x, y, z in groups), a.new_zeros(sizes[-1], b.shape[2])])
    groups = zip(a.split(sizes, 1), b.split(sizes), biases, strict=False)
    return torch.cat(
        [a.new_zeros(0, len(a), b.shape[1]), *((x @ y + z)[None] for x, y, z in groups)]
    )


@functools.lru_cache(maxsize=32)
def grouped_case(*arguments, **keywords):
    """The inputs and the result, which many kernels share."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        inputs = grouped_inputs(*arguments, **keywords)
    return inputs, grouped_reference(*inputs).float()


def check_grouped(target, dtype, form, *shape, layouts=None, out_dtype=None, **keywords):
    """Each operand is a view into a buffer of NaN, so a read out of bounds spoils the result."""
    __tracebackhide__ = True
    (a, b, offs, bias), expected = grouped_case(form, *shape, **keywords)
    a, b, bias = (
        None if tensor is None else copy_as(tensor.to(target.device, dtype), layout, target.device)
        for tensor, layout in zip((a, b, bias), (*(layouts or FORMS[form]), "N"), strict=False)
    )
    offs = offs.to(target.device)
    # The allocator gives this block to the result, in which an unwritten element then shows.
    torch.full(expected.shape, math.nan, dtype=out_dtype or dtype, device=target.device)
    result = tcmm.grouped_mm(a, b, offs, bias, out_dtype=out_dtype, kernel=target.kernel)
    assert result.dtype == (out_dtype or dtype)
    label = (
        f"{form}, {list(a.shape)} by {list(b.shape)}, {dtype}, {layouts}, {out_dtype}, {keywords}"
    )
    assert_equal(result, expected, label)


def routing(sizes, k, skipped=0):
    """An index that gives each expert its size. Skipped slots fill the last token's row."""
    skipped += -(sum(sizes) + skipped) % k
    slots = torch.arange(len(sizes) + 1).repeat_interleave(torch.tensor([*sizes, skipped]))
    return slots[torch.randperm(len(slots))].view(-1, k)


def expert_inputs(sizes=FEW, k=2, hidden=24, inner=16, skipped=3):
    """x, both weights, index and weight. The pre-activations are exact, and about 1."""
    index, experts = routing(sizes, k, skipped), len(sizes)

    def weights(rows, columns):
        return integers(experts, rows, columns, unit=0.5 ** (1 + columns.bit_length() // 2))

    x = integers(len(index), hidden, unit=0.5)
    weight = torch.randint(1, 16, index.shape, dtype=torch.float64) / 16
    return x, weights(2 * inner, hidden), weights(hidden, inner), index, weight


def experts_reference(x, gate_up_weight, down_weight, index, weight, activation="silu"):
    result = torch.zeros_like(x)
    for expert, (gate_up, down) in enumerate(zip(gate_up_weight, down_weight, strict=True)):
        tokens, slots = torch.where(index == expert)
        gate, up = (x[tokens] @ gate_up.T).chunk(2, dim=1)
        rows = (reference.ACTIVATIONS[activation](gate) * up) @ down.T
        result = result.index_add(0, tokens, rows * weight[tokens, slots, None])
    return result


def expected_of_experts(inputs, upstream, **options):
    tensors = moved(inputs, "cpu", torch.float64)
    return with_gradients(experts_reference, tensors, upstream.cpu(), **options)


def tolerance_of(dtype):
    return {torch.float32: 2e-5, torch.float64: 1e-12}.get(dtype, 4 * torch.finfo(dtype).eps)


def assert_near(results, expected, dtype, label=""):
    """Within a few roundings of each matrix's largest element. So a matrix of zeros is exact."""
    __tracebackhide__ = True
    for place, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert result.shape == wanted.shape, label
        if wanted.numel():
            wanted = wanted.to(result.device, torch.float64)
            bound = tolerance_of(dtype) * wanted.abs().amax((-2, -1), keepdim=True)
            near = (result - wanted).abs() <= bound
            assert_equal(result.double(), wanted.where(~near, result), f"{label} result {place}")


def assert_follows_reference(function, inputs, device, dtype=torch.float32, **options):
    """`function` is `experts` in some form."""
    __tracebackhide__ = True
    upstream = integers(*inputs[0].shape)
    results = with_gradients(function, moved(inputs, device, dtype), upstream, **options)
    assert {result.dtype for result in results} == {dtype}
    assert_near(results, expected_of_experts(inputs, upstream, **options), dtype)
