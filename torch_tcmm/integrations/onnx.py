"""Translates the primitives to standard ONNX operators. The options only choose a kernel."""

import math
from functools import partial
from typing import Any

import torch
from onnxscript import ir
from onnxscript import opset18 as op
from torch._C import DispatchKey
from torch.onnx._internal.exporter._torchlib._torchlib_registry import onnx_impl

from torch_tcmm._library import ops


def _cast(value: Any, dtype: Any) -> Any:
    return value if value.dtype == dtype else op.Cast(value, to=dtype)


def _constant(number: float, dtype: Any) -> Any:
    exact = ir.DataType.INT64 if dtype.is_integer() else ir.DataType.DOUBLE
    return op.Cast(op.Constant(value=ir.tensor(number, dtype=exact)), to=dtype)


def _scaled(value: Any, factor: float, dtype: Any) -> Any:
    return value if factor == 1 else op.Mul(value, _constant(factor, dtype))


def _working_dtype(*dtypes: Any) -> Any:
    """The widest of ``dtypes``. MatMul has no integers under 32 bits; a cast back wraps alike."""
    widest = max(dtypes, key=lambda dtype: dtype.itemsize)
    return ir.DataType.INT32 if widest.is_integer() and widest.itemsize < 4 else widest


def _activate(activation: str | None, z: Any, dtype: Any) -> Any:
    if activation is None:
        return z
    if activation == "relu":
        return op.Relu(z)
    if activation == "silu":
        return op.Mul(z, op.Sigmoid(z))
    if activation == "gelu":
        step = op.Erf(op.Div(z, _constant(math.sqrt(2), dtype)))
    elif activation == "gelu_tanh":
        cubic = op.Add(z, _scaled(op.Pow(z, _constant(3, dtype)), 0.044715, dtype))
        step = op.Tanh(_scaled(cubic, math.sqrt(2 / math.pi), dtype))
    else:
        raise NotImplementedError(f"tcmm: the activation {activation!r} has no ONNX form")
    return _scaled(op.Mul(z, op.Add(step, _constant(1, dtype))), 0.5, dtype)


@onnx_impl(ops._product.default, no_compile=True)
def _product(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    beta: float = 1,
    alpha: float = 1,
    out_dtype: int | None = None,
    **_options: Any,
) -> Any:
    result_dtype = a.dtype if out_dtype is None else ir.DataType(out_dtype)
    dtype = _working_dtype(result_dtype)
    result = _scaled(op.MatMul(_cast(a, dtype), _cast(b, dtype)), alpha, dtype)
    if c is not None and beta != 0:
        result = op.Add(result, _scaled(_cast(c, dtype), beta, dtype))
    return result if dtype == result_dtype else op.Cast(result, to=result_dtype)


@onnx_impl(ops._fused.default, no_compile=True)
def _fused(
    a: Any,
    b: Any,
    up: Any = None,
    bias: Any = None,
    residual: Any = None,
    *,
    activation: str | None = None,
    keep: bool = False,
    out_dtype: int | None = None,
    **_options: Any,
) -> tuple[Any, Any, Any]:
    default_dtype = a.dtype if residual is None else residual.dtype
    result_dtype = default_dtype if out_dtype is None else ir.DataType(out_dtype)
    dtype = _working_dtype(result_dtype, default_dtype)
    z = _product(a, b, bias, out_dtype=dtype)
    up_product = None if up is None else _product(a, up, out_dtype=dtype)
    result = _activate(activation, z, dtype)
    if up_product is not None:
        result = op.Mul(result, up_product)
    if residual is not None:
        result = op.Add(result, _cast(residual, dtype))

    def kept(value: Any) -> Any:
        is_kept = keep and value is not None
        return op.Cast(value if is_kept else op.Constant(value_floats=[]), to=a.dtype)

    result = result if dtype == result_dtype else op.Cast(result, to=result_dtype)
    return result, kept(z), kept(up_product)


def _lower_in_place(operator: Any, *arguments: Any, **keywords: Any) -> Any:
    # ONNX has no writes in place. The kernel for functionalization computes a value and copies it.
    exporting = torch.onnx.is_in_onnx_export()
    key = DispatchKey.Functionalize if exporting else DispatchKey.CompositeImplicitAutograd
    return operator._op_dk(key, *arguments, **keywords)


for _operator in (ops.addmm_.default, ops.matmul.out):
    _operator.py_impl(DispatchKey.CompositeImplicitAutograd)(partial(_lower_in_place, _operator))
