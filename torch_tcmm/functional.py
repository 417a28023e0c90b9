"""Typed, documented forms of the operators in ``torch.ops.tcmm``.

All of them take these options. One left at ``None`` takes the value of the ``override`` that is
active when the product runs, else its default.

``precision``
    For float32: ``"ieee"``, ``"bf16x6"``, ``"fp16x3"`` or ``"tf32"``. The default follows
    PyTorch's TF32 setting. For half precision, ``"fp8"`` permits rounding the operands to fp8.
``kernel``
    Forces a family: ``"tiled"``, ``"wmma"``, ``"wgmma"``, ``"tiny"``, ``"stream"`` or ``"cublas"``.
    By default the planner chooses. With ``"any"`` it may also leave the call to PyTorch, as
    ``override`` does.
``batch_invariant``
    Makes the bits of an output element independent of the other rows, columns and batches.
"""

import torch
from torch import Tensor
from torch.jit._builtins import _register_builtin

from torch_tcmm._library import ops


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Returns ``a @ b``, with the shape rules of ``torch.matmul``.

    Args:
        a: ``[..., M, K]`` or ``[K]``, with any strides.
        b: ``[..., K, N]`` or ``[K]``, of the same dtype. Batch dimensions broadcast.
        out_dtype: The inputs' dtype (default), float32 from half precision, or int32 from 8 bits.
        precision: How float32 is multiplied, or ``"fp8"`` for half precision.
        kernel: A kernel family to force.
        batch_invariant: Whether each element's bits must be independent of the rest of the batch.
        out: Receives the result and sets its dtype. It may not overlap ``a`` or ``b``.
    """
    result: Tensor
    if out is not None:
        if out_dtype not in (None, out.dtype):
            raise RuntimeError(f"tcmm: out_dtype is {out_dtype}, but out is {out.dtype}")
        ops.matmul.out(
            a, b, precision=precision, kernel=kernel, batch_invariant=batch_invariant, out=out
        )
        result = out
    elif out_dtype is None and precision is None and kernel is None and batch_invariant is None:
        # Each keyword, even None, adds about 0.4 us to a call that small products wait on.
        result = ops.matmul.default(a, b)
    else:
        result = ops.matmul.default(
            a,
            b,
            out_dtype=out_dtype,
            precision=precision,
            kernel=kernel,
            batch_invariant=batch_invariant,
        )
    return result


def addmm(
    c: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    out_dtype: torch.dtype | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Returns ``beta * c + alpha * (a @ b)``, rounded once.

    ``c`` broadcasts to the product's shape and has the inputs' or the output's dtype. With
    ``beta=0`` it is never read, so NaN in it does not spread. The rest is as for ``matmul``.
    """
    result: Tensor = ops.addmm.default(
        c,
        a,
        b,
        beta=beta,
        alpha=alpha,
        out_dtype=out_dtype,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return result


def addmm_(
    c: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    beta: complex = 1,
    alpha: complex = 1,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Overwrites ``c`` with ``beta * c + alpha * (a @ b)`` and returns it.

    ``c`` has the product's shape and sets the output's dtype, so a bfloat16 product can be added
    to a float32 buffer in one pass. It may not overlap ``a``, ``b`` or itself.
    """
    ops.addmm_.default(
        c,
        a,
        b,
        beta=beta,
        alpha=alpha,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return c


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Returns ``activation(x @ weight.T + bias) + residual``, rounded once.

    ``x`` is ``[..., in_features]`` and ``weight`` is ``[out_features, in_features]``. ``bias`` and
    ``residual`` broadcast to the result. ``activation`` is ``"relu"``, ``"gelu"`` (with erf),
    ``"gelu_tanh"`` or ``"silu"``. A float32 ``residual`` makes the default output float32, and
    autocast leaves it alone. The rest is as for ``matmul``.
    """
    result: Tensor = ops.linear.default(
        x,
        weight,
        bias,
        residual,
        activation=activation,
        out_dtype=out_dtype,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return result


def gated_linear(
    x: Tensor,
    gate_weight: Tensor,
    up_weight: Tensor,
    *,
    activation: str = "silu",
    out_dtype: torch.dtype | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Returns ``activation(x @ gate_weight.T) * (x @ up_weight.T)``, rounded once.

    The default is SwiGLU. The two weights have the same shape, and are read where they are. The
    rest is as for ``linear``.
    """
    result: Tensor = ops.gated_linear.default(
        x,
        gate_weight,
        up_weight,
        activation=activation,
        out_dtype=out_dtype,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return result


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Returns ``F.cross_entropy(F.linear(x, weight, bias).float(), target)``, in float32.

    It holds at most 1 GB of the logits at once. ``x`` is ``[..., in_features]``, and ``target`` is
    ``[...]`` and holds class indices. ``reduction``, ``ignore_index`` and ``label_smoothing`` are
    PyTorch's. With ``softcap``, the logits become ``softcap * tanh(logits / softcap)``.
    """
    result: Tensor = ops.linear_cross_entropy.default(
        x,
        weight,
        target,
        bias,
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        softcap=softcap,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return result


def grouped_mm(
    a: Tensor,
    b: Tensor,
    offs: Tensor,
    bias: Tensor | None = None,
    *,
    out_dtype: torch.dtype | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Returns a product for each of G groups, which divide a dimension of size T among them.

    ``offs`` is int32, on the operands' device, and holds each group's end. What lies past the last
    one is never used, and gives zeros. The rest is as for ``matmul``.

    =============  =============  =============  ==========
    ``a``          ``b``          Result         ``bias``
    =============  =============  =============  ==========
    ``[T, K]``     ``[G, K, N]``  ``[T, N]``     ``[G, N]``
    ``[M, T]``     ``[T, N]``     ``[G, M, N]``  ``[G, N]``
    ``[G, M, K]``  ``[K, T]``     ``[M, T]``     ``[G, M]``
    =============  =============  =============  ==========
    """
    result: Tensor = ops.grouped_mm.default(
        a,
        b,
        offs,
        bias,
        out_dtype=out_dtype,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return result


def experts(
    x: Tensor,
    gate_up_weight: Tensor,
    down_weight: Tensor,
    index: Tensor,
    weight: Tensor,
    *,
    activation: str = "silu",
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Returns each token's sum of ``weight * down(activation(gate(x)) * up(x))`` over its experts.

    Args:
        x: ``[T, H]``, the tokens.
        gate_up_weight: ``[E, 2 * I, H]``, with each expert's gate before its up projection.
        down_weight: ``[E, H, I]``.
        index: ``[T, k]``, each token's experts, in int32 or int64. One of E or more is skipped.
        weight: ``[T, k]``, their shares, in the dtype of ``x`` or float32.
        activation: As for ``linear``.
        precision: How float32 is multiplied.
        kernel: A kernel family to force.
        batch_invariant: Whether a token's bits must be independent of the other tokens.
    """
    result: Tensor = ops.experts.default(
        x,
        gate_up_weight,
        down_weight,
        index,
        weight,
        activation=activation,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return result


def scaled_mm(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    *,
    out_dtype: torch.dtype | None = None,
    fast_accumulate: bool = False,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> Tensor:
    """Returns ``(a * scale_a) @ (b * scale_b) + bias`` for 8-bit operands. It has no gradient.

    Args:
        a: ``[M, K]``, in float8_e4m3fn, float8_e5m2 or int8, with any strides.
        b: ``[K, N]``, in any of the same.
        scale_a: float32. One element, or a matrix that has, along each dimension of ``a``, one
            entry, one for each line, or one for each 128 lines.
        scale_b: The same for ``b``.
        bias: Broadcasts to ``[M, N]``.
        out_dtype: bfloat16 (default), float16 or float32.
        fast_accumulate: Permits leaving a whole sum in the tensor cores, which keep fewer bits.
        precision: Checked for spelling, and ignored.
        kernel: A kernel family to force.
        batch_invariant: Whether a row's bits must be independent of the other rows.
    """
    result: Tensor = ops.scaled_mm.default(
        a,
        b,
        scale_a,
        scale_b,
        bias,
        out_dtype=out_dtype,
        fast_accumulate=fast_accumulate,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )
    return result


# TorchScript cannot compile keyword-only defaults, so it calls the operators in place of these.
for _function in (
    matmul,
    addmm,
    addmm_,
    linear,
    gated_linear,
    linear_cross_entropy,
    grouped_mm,
    experts,
    scaled_mm,
):
    _register_builtin(_function, f"tcmm::{_function.__name__}")
