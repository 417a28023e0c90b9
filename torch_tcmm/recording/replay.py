"""Makes a recorded call again on new tensors, on tcmm or as PyTorch alone would."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from torch_tcmm._library import ops
from torch_tcmm.activations import activate
from torch_tcmm.overriding import override
from torch_tcmm.recording.call import DIRECT, Call, Layout
from torch_tcmm.recording.product import Product

Tensors = dict[str, Tensor]

# A model's weights do not wait in L2, so the calls rotate through several times its size.
_L2_SIZES_ROTATED = 3
_MOST_SETS = 48


class ObstacleError(Exception):
    """Why a product cannot be timed."""


@contextmanager
def replaying(product: Product) -> Iterator[None]:
    """Restores the product's settings, and turns a failure to run it into an ObstacleError."""
    if product.reason.startswith("tcmm has no kernel for"):
        raise ObstacleError(product.reason)
    # A loss's product can be timed alone. Every other fusion needs tensors that were not recorded.
    if product._call.sequel not in (None, "cross-entropy"):
        raise ObstacleError("the tensors of this fusion are not recorded")
    if any(0 in shape for shape in product.shapes):
        raise ObstacleError("an operand is empty")
    try:
        with _recorded_settings(product._call):
            yield
    except torch.OutOfMemoryError:
        raise ObstacleError("its tensors do not fit in the GPU's free memory") from None
    except RuntimeError as error:  # PyTorch has no integer products on a GPU, for one.
        raise ObstacleError(str(error).partition("\n")[0]) from None
    finally:
        torch.cuda.empty_cache()  # A graph's memory serves nothing else until this.


def rotation(call: Call) -> list[Tensors]:
    """The sets of tensors that a timing goes through."""
    device = torch.device("cuda", call.device)
    rotated_bytes = _L2_SIZES_ROTATED * torch.cuda.get_device_properties(device).L2_cache_size
    set_bytes = sum(layout.span * layout.dtype.itemsize for layout in call.tensors.values())
    count = min(math.ceil(rotated_bytes / set_bytes), _MOST_SETS)
    generator = torch.Generator(device)  # The program's own random numbers are left alone.
    return [random_tensors(call, generator) for _ in range(count)]


def random_tensors(call: Call, generator: torch.Generator) -> Tensors:
    return {role: _random_tensor(layout, generator) for role, layout in call.tensors.items()}


def _random_tensor(layout: Layout, generator: torch.Generator) -> Tensor:
    storage = torch.empty(layout.span, dtype=layout.dtype, device=generator.device)
    if layout.dtype.is_floating_point or layout.dtype.is_complex:
        storage.normal_(generator=generator)
    else:
        storage.random_(generator=generator)
    tensor = storage.as_strided(layout.sizes, layout.strides, layout.offset)
    return tensor.conj() if layout.conjugated else tensor


@contextmanager
def _recorded_settings(call: Call) -> Iterator[None]:
    """The device and TF32 setting of `call`, without autograd or autocast."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    # Once this is set, PyTorch may refuse to read `allow_tf32`, so it is set only if it must be.
    takes_tf32 = call.tensors["a"].dtype in (torch.float32, torch.complex64)
    differs = takes_tf32 and call.pytorch_tf32 != (before == "tf32")
    try:
        if differs:
            matmul.fp32_precision = "tf32" if call.pytorch_tf32 else "ieee"
        with torch.cuda.device(call.device), torch.no_grad(), torch.autocast("cuda", enabled=False):
            yield
    finally:
        if differs:
            matmul.fp32_precision = before


@contextmanager
def _unrecorded(*, pauses_overrides: bool) -> Iterator[None]:
    before = ops._set_paused(pauses_overrides, True)
    try:
        yield
    finally:
        ops._set_paused(*before)


def run_on_tcmm(call: Call, sets: list[Tensors]) -> None:
    options: dict[str, Any] = {"precision": call.precision, "kernel": call.forced_kernel}
    with (
        _unrecorded(pauses_overrides=False),
        override(**options, batch_invariant=call.batch_invariant),
    ):
        for tensors in sets:
            (_primitive if call.operator == DIRECT else _aten_operator)(call, tensors)


def run_on_pytorch(call: Call, sets: list[Tensors]) -> None:
    with _unrecorded(pauses_overrides=True):
        for tensors in sets:
            (_eager_composite if call.operator == DIRECT else _aten_operator)(call, tensors)


def _coefficients(call: Call) -> dict[str, Any]:
    """Below 1 where it may be, so that repeated updates in place stay finite."""
    dtype = call.tensors["a"].dtype
    values = (0, 1, 0.5 if dtype.is_floating_point or dtype.is_complex else 2)
    return {"beta": values[call.beta], "alpha": values[call.alpha]}


def _aten_operator(call: Call, tensors: Tensors) -> None:
    name = call.operator.removeprefix("aten::")
    a, b, addend = tensors["a"], tensors["b"], tensors.get("addend")
    arguments: list[Any] = [a.conj() if name == "vdot" else a, b]
    keywords = {}
    if name == "linear":
        arguments = [a, b.t(), addend]
    elif addend is not None:
        arguments, keywords = [addend, a, b], _coefficients(call)
    if call.activation:
        keywords["use_gelu"] = call.activation != "relu"
    if call.out_dtype:
        arguments.append(call.out_dtype)
    if (out := addend if call.in_place else tensors.get("out")) is not None and name[-1] != "_":
        keywords["out"] = out
    getattr(torch.ops.aten, name)(*arguments, **keywords)


def _primitive(call: Call, tensors: Tensors) -> None:
    a, b, up, addend, residual = map(tensors.get, ("a", "b", "up", "addend", "residual"))
    wide = call.out_dtype != call.tensors["a"].dtype
    if call.in_place:
        ops._product_into(addend, a, b, **_coefficients(call))
    elif call.activation is None and up is None and residual is None:
        ops._product(a, b, addend, **_coefficients(call), wide=wide)
    else:
        ops._fused(
            a, b, up, addend, residual, activation=call.activation, keep=call.keeps, wide=wide
        )


def _eager_composite(call: Call, tensors: Tensors) -> None:
    """The operators that a user of PyTorch would write for a direct call."""
    a = tensors["a"]
    value = _eager_product(call, a, tensors["b"], tensors.get("addend"))
    if call.activation:
        value = activate(call.activation, value)
    if "up" in tensors:
        value = value * _eager_product(call, a, tensors["up"], None)
    if "residual" in tensors:
        value + tensors["residual"]


def _eager_product(call: Call, a: Tensor, b: Tensor, addend: Tensor | None) -> Tensor:
    coefficients = _coefficients(call)
    dtype = call.out_dtype or a.dtype
    if a.dim() == b.dim() <= 3 and a.shape[:-2] == b.shape[:-2]:
        keywords: dict[str, Any] = {} if dtype == a.dtype else {"out_dtype": dtype}
        if addend is None:
            product = (torch.mm if a.dim() == 2 else torch.bmm)(a, b, **keywords)
            return product if call.alpha == 1 else product.mul_(coefficients["alpha"])
        keywords |= coefficients | ({"out": addend} if call.in_place else {})
        return (torch.addmm if a.dim() == 2 else torch.baddbmm)(addend, a, b, **keywords)
    is_bias = addend is not None and addend.dim() == 1 and addend.dtype == a.dtype
    if is_bias and b.dim() == 2 and call.alpha == call.beta == 1:
        return functional.linear(a, b.t(), addend).to(dtype)
    product = (a @ b).to(dtype)
    if call.alpha != 1:
        product.mul_(coefficients["alpha"])
    if addend is not None and call.beta != 0:
        product.add_(addend, alpha=coefficients["beta"])
    return product
