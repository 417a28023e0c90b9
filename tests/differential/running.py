"""Runs an entry and its derivatives once, and keeps all that a caller could observe."""

import functools
from typing import NamedTuple

import torch
from torch.autograd import forward_ad

from tests.differential.operands import laid_out
from tests.support.tracing import peak_bytes


class Stage(NamedTuple):
    """What came of the forward pass, or of one kind of derivative."""

    tensors: list
    traits: list  # For each tensor, all but its values
    error: Exception | None
    peak_bytes: int


def _leaves(result):
    if isinstance(result, torch.Tensor):
        return [result]
    return [leaf for part in result if part is not None for leaf in _leaves(part)]


@functools.lru_cache(maxsize=64)
def _direction(shape, is_complex, seed, device):
    drawn_as = torch.complex64 if is_complex else torch.float32
    values = torch.randn(shape, dtype=drawn_as, generator=torch.Generator().manual_seed(seed))
    # Multiples of 1/32 are the same numbers in every dtype.
    (torch.view_as_real(values) if is_complex else values).mul_(32).round_().clamp_(-127, 127)
    return (values / 32).to(device)


def _directions(tensors):
    return [
        _direction(like.shape, like.is_complex(), seed, like.device).to(like.dtype, copy=True)
        for seed, like in enumerate(tensors, start=1)
    ]


def _pull_back(outputs, operands, **options):
    outputs = [output for output in _leaves(outputs) if output.requires_grad]
    cotangents = _directions(outputs)
    return torch.autograd.grad(outputs, operands, cotangents, allow_unused=True, **options)


def _forward(call, operands):
    return call(*operands)


def _backward(call, operands, **options):
    operands = [operand.requires_grad_() for operand in operands]
    return _pull_back(call(*operands), operands, **options)


def _double_backward(call, operands):
    # Each thread numbers its own nodes. With two, the order in which gradients are added, and so
    # the strides of their sum, would depend on how many nodes each thread had made before.
    with torch.autograd.set_multithreading_enabled(False):
        gradients = _backward(call, operands, create_graph=True)
    return _pull_back(gradients, operands)


def _forward_mode(call, operands, count=None):
    with forward_ad.dual_level():
        varied = operands[:count]
        duals = list(map(forward_ad.make_dual, varied, _directions(varied)))
        outputs = _leaves(call(*duals, *operands[len(duals) :]))
        return [forward_ad.unpack_dual(output).tangent for output in outputs]


# Each with the order of derivatives that an entry needs for it.
STAGES = {
    "forward": (0, _forward),
    "backward": (1, _backward),
    "double_backward": (2, _double_backward),
    "jvp": (2, _forward_mode),
    # The other operands get tangents of zeros that have no memory.
    "jvp_of_first": (2, functools.partial(_forward_mode, count=1)),
}


def stages_up_to(order):
    return [name for name, (needed, _) in STAGES.items() if needed <= order]


def _traits(tensor, operands):
    # A stride means nothing where there is no second element to step to.
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return {
        "dtype": tensor.dtype,
        "shape": tuple(tensor.shape),
        "device": tensor.device,
        "strides": tuple(step if size > 1 and tensor.numel() else None for size, step in steps),
        "names": getattr(tensor, "names", None),
        "conjugate and negative bits": (tensor.is_conj(), tensor.is_neg()),
        "is operand": [index for index, operand in enumerate(operands) if operand is tensor],
    }


def _unnamed(tensor):
    return tensor.rename(None) if any(getattr(tensor, "names", ())) else tensor


def run(entry, stage, values, layout):
    operands, results, errors = laid_out(values, layout), [], []

    def attempt():
        try:
            results.extend(_leaves(STAGES[stage][1](entry.call, operands)))
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            errors.append(error.with_traceback(None))

    peak = _measure(attempt, values[0].device)
    traits = [_traits(result, operands) for result in results]
    tensors = [_unnamed(result).detach() for result in results]
    return Stage(tensors, traits, errors[0] if errors else None, peak)


def _measure(action, device):
    if device.type != "cuda":
        action()
        return 0
    _allocate_cublas_workspaces(device)
    return peak_bytes(action)


@functools.cache
def _allocate_cublas_workspaces(device):
    """Each thread's first products take lasting workspaces, which would count as a peak."""
    x = torch.ones(64, 64, device=device, requires_grad=True)

    def multiply(_=None):
        torch.addmm(x[0], x, x @ x)

    multiply()
    x.register_hook(multiply)
    (x @ x).sum().backward()
