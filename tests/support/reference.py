"""Right answers, computed without tcmm."""

import functools

import torch
from torch.nn import functional

ACTIVATIONS = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


def is_integer(dtype):
    return not (dtype.is_floating_point or dtype.is_complex)


def widen(tensor):
    """The same values as float64, complex128 or int64."""
    if is_integer(tensor.dtype):
        return tensor.long()
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def product(a, b):
    """`a @ b` in the widest dtype of its kind. Integers are exact in all bits that are kept."""
    if not is_integer(a.dtype):
        return widen(a) @ widen(b)
    if a.itemsize <= 2:
        return (a.double() @ b.double()).long()
    # CUDA has no integer product, but float64 sums 2^21 products of 16-bit limbs exactly.
    shifts = range(0, 8 * a.itemsize, 16)
    a_limbs, b_limbs = ({s: ((x >> s) & 0xFFFF).double() for s in shifts} for x in (a, b))
    pairs = [(i, j) for i in shifts for j in shifts if i + j in shifts]
    return sum((a_limbs[i] @ b_limbs[j]).long() << (i + j) for i, j in pairs)


def with_gradients(function, tensors, upstream):
    """The result and each tensor's gradient. The tensors keep their strides and their memory."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    result = function(*leaves)
    return [result.detach(), *torch.autograd.grad(result, leaves, upstream.to(result.dtype))]


def summation_bound(a, b, precision=None):
    """How far each element of a correct `a @ b` may be from the exact one, before it is stored."""
    unit = 2.0**-52 if a.dtype in (torch.float64, torch.complex128) else 2.0**-23
    k = a.shape[-1]
    # Rounding errors mostly cancel. When all K terms are the same they lean one way, and add up.
    terms_are_equal = a.stride(-1) == 0 and b.stride(max(b.dim() - 2, 0)) == 0
    relative = unit * (16 + (k / 2 if terms_are_equal else k**0.5))
    if precision == "tf32":
        relative = 2.0**-9
    return relative * (widen(a).abs() @ widen(b).abs())


def rounding_bound(exact, dtype):
    """How far one rounding to `dtype` may move each element."""
    info = torch.finfo(dtype)
    return (exact.abs() + info.tiny) * (0.501 * info.eps + min(info.eps, 2.0**-22))


def activation_bound(z, out_dtype):
    """The error allowed in evaluating a smooth activation, whose result goes to `out_dtype`."""
    return z.abs() * {2: 2.0**-11, 4: 2.0**-20, 8: 2.0**-49}[out_dtype.itemsize]


def describe(wrong, got, expected):
    """Where the mask `wrong` is set, in one line, or None if nowhere."""
    places = wrong.nonzero()
    if len(places) == 0:
        return None
    first = tuple(places[0].tolist())
    spans = zip(places.amin(0).tolist(), places.amax(0).tolist(), strict=True)
    box = ",".join(f"{low}..{high}" for low, high in spans)
    return (
        f"{len(places)}/{wrong.numel()} wrong ({int(got.isnan().sum())} NaN) within [{box}], "
        f"first {first}: {got[first].item()} for {expected[first].item()}"
    )


def expect_equal(got, expected, *context):
    """Fails unless `got` is `expected` rounded to its dtype. A NaN equals only a NaN."""
    __tracebackhide__ = True
    expected = torch.as_tensor(expected, device=got.device).to(got.dtype)
    if expected.dim() == 0:
        expected = expected.expand_as(got)
    assert got.shape == expected.shape, f"{context}: shape {got.shape} for {expected.shape}"
    wrong = (got != expected) & ~(got.isnan() & expected.isnan())
    if problem := describe(wrong, got, expected):
        raise AssertionError(f"{context}: {problem}")


def expect_within(got, expected, bound, *context):
    __tracebackhide__ = True
    assert got.shape == expected.shape, f"{context}: shape {got.shape} for {expected.shape}"
    if problem := describe(~((got - expected).abs() <= bound), got, expected):
        raise AssertionError(f"{context}: {problem}")
