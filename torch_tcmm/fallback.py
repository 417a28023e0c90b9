"""Runs a layer's product on tcmm, or on PyTorch where tcmm cannot serve it.

An eager call tries tcmm first. A compiler, a tracer and TorchScript cannot catch a refusal, so for
them the obstacles are looked for beforehand.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet, _get_tracing_state
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy
from torch.nn import Parameter, functional
from torch.overrides import _get_current_function_mode_stack, _is_torch_function_mode_enabled

from torch_tcmm._library import ops
from torch_tcmm.activations import activate
from torch_tcmm.plans import explain

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Operands = tuple[Tensor, Tensor, Tensor | None, Tensor | None]
_Options = tuple[str | None, str | None, bool | None]

_PLAIN_TYPES = (Tensor, Parameter, type(None))
# PyTorch's subclasses that can run any operator. They go by name, as some are slow to import.
_TRANSPARENT_TYPES = ("AsyncCollectiveTensor", "FakeTensor", "FunctionalTensor")
_HOOKS = ("__torch_function__", "__torch_dispatch__")


def linear(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    out_dtype: torch.dtype | None,
    options: tuple[str | None, str | None, bool | None],
    is_conv1d: bool,
    cause: str | None = None,
) -> Tensor:
    """A layer's forward pass. Pickled fx graphs name it, so arguments may only be appended.

    `options` are the precision, the kernel and batch invariance. A Conv1D's `weight` is K x N.
    `cause` is an obstacle that was found as the layer was scripted.
    """
    if not torch.jit.is_scripting():
        return _in_python(input, weight, bias, residual, activation, out_dtype, options, is_conv1d)
    precision, kernel, batch_invariant = options
    cause = script_obstacle(input, weight, cause)
    if cause is not None:
        return _by_pytorch(
            cause, input, weight, bias, residual, activation, out_dtype, batch_invariant, is_conv1d
        )
    output: Tensor = torch.ops.tcmm.linear(
        input,
        weight.t() if is_conv1d else weight,
        bias,
        residual,
        activation=activation,
        out_dtype=out_dtype,
        precision=precision,
        kernel=kernel_or_any(kernel),
        batch_invariant=batch_invariant,
    )
    return output


def kernel_or_any(kernel: str | None) -> str:
    """A layer lets PyTorch run a product, or one of its gradients, that tcmm would not speed up."""
    return "any" if kernel is None else kernel


def script_obstacle(input: Tensor, weight: Tensor, cause: str | None) -> str | None:
    """`cause`, or else an obstacle that TorchScript can see in the tensors."""
    for tensor in (input, weight):
        if cause is None:
            cause = _data_obstacle(tensor)
    return cause


def _in_python(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    out_dtype: torch.dtype | None,
    options: _Options,
    is_conv1d: bool,
) -> Tensor:
    precision, kernel, batch_invariant = options
    tensors = (input, weight, bias, residual)
    cause = None
    if (
        type(input) not in _PLAIN_TYPES
        or type(weight) not in _PLAIN_TYPES
        or type(bias) not in _PLAIN_TYPES
        or type(residual) not in _PLAIN_TYPES
        or is_dynamo_compiling()
        or _is_torch_function_mode_enabled()
        or _get_tracing_state()
    ):
        for tensor in tensors:
            if isinstance(tensor, Proxy):
                # A proxy says nothing of its tensor, so the graph must choose each time it runs.
                arguments = (*tensors, activation, out_dtype, options, is_conv1d)
                traced: Tensor = tensor.tracer.create_proxy("call_function", linear, arguments, {})
                return traced
        cause = _obstacle(tensors, out_dtype, options)
    if cause is None:
        try:
            output = ops.linear(
                input,
                weight.t() if is_conv1d else weight,
                bias,
                residual,
                activation=activation,
                out_dtype=out_dtype,
                precision=precision,
                kernel=kernel_or_any(kernel),
                batch_invariant=batch_invariant,
            )
            return cast(Tensor, output)
        except RuntimeError as refusal:
            validate(activation, *options)
            cause = _obstacle(tensors, out_dtype, options) or plan_obstacle(weight, options)
            if cause is None:
                # Probably the caller's mistake, but PyTorch is the judge of a stock layer's input.
                is_stock = activation is None and residual is None and out_dtype is None
                if not is_stock or _is_batch_invariant(batch_invariant):
                    raise
                try:
                    return _stock_product(input, weight, bias, is_conv1d)
                except RuntimeError:
                    raise refusal from None
    return _by_pytorch(cause, *tensors, activation, out_dtype, batch_invariant, is_conv1d)


def _by_pytorch(
    cause: str,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    activation: str | None,
    out_dtype: torch.dtype | None,
    batch_invariant: bool | None,
    is_conv1d: bool,
) -> Tensor:
    """What `tcmm::linear` would give, had `cause` not stood in its way."""
    refuse_if_invariant(cause, batch_invariant)
    if out_dtype is None and residual is not None:
        out_dtype = residual.dtype
    if out_dtype is not None and not is_foreign(weight):
        # Widened first, so that the sums are not rounded to the inputs' dtype.
        input, weight = input.to(out_dtype), weight.to(out_dtype)
        if bias is not None:
            bias = bias.to(out_dtype)
    output = _stock_product(input, weight, bias, is_conv1d)
    if activation is not None:
        output = activate(activation, output)
    if residual is not None:
        output = output + residual
    if out_dtype is not None:
        output = output.to(out_dtype)
    return output


def refuse_if_invariant(cause: str, batch_invariant: bool | None) -> None:
    if _is_batch_invariant(batch_invariant):
        raise RuntimeError(f"tcmm: {cause}, and a batch_invariant layer is not left to PyTorch")


def _stock_product(input: Tensor, weight: Tensor, bias: Tensor | None, is_conv1d: bool) -> Tensor:
    """Makes the very calls of the stock layer, which are the ones that a subclass knows."""
    if is_conv1d and bias is not None:
        rows = torch.addmm(bias, input.view(-1, input.size(-1)), weight)
        return rows.view(input.size()[:-1] + (weight.size(1),))  # noqa: RUF005 (for TorchScript)
    return functional.linear(input, weight.t() if is_conv1d else weight, bias)


def validate(
    activation: str | None = None,
    precision: str | None = None,
    kernel: str | None = None,
    batch_invariant: bool | None = None,
) -> None:
    """Lets the operator refuse a misspelt value."""
    empty = torch.empty(0, 0, dtype=torch.float32, device="cpu")
    ops.linear(
        empty,
        empty,
        activation=activation,
        precision=precision,
        kernel=kernel,
        batch_invariant=batch_invariant,
    )


def _obstacle(tensors: _Operands, out_dtype: torch.dtype | None, options: _Options) -> str | None:
    """Why tcmm cannot serve this call, as far as can be told without making it."""
    _, weight, bias, residual = tensors
    if _get_tracing_state() and torch.onnx.is_in_onnx_export():
        return "the ONNX exporter that is built on TorchScript does not know tcmm's operators"
    for tensor in tensors:
        if tensor is not None and (cause := _subclass_obstacle(tensor) or _data_obstacle(tensor)):
            return cause
    is_traced = torch.compiler.is_compiling() or _get_tracing_state()
    if is_traced and (cause := plan_obstacle(weight, options)):
        return cause
    # PyTorch takes any bias where it adds it in a second step.
    is_mixed = bias is not None and bias.dtype not in (weight.dtype, out_dtype)
    if is_mixed and residual is None and not torch._C._is_any_autocast_enabled():
        return "the bias and the weight differ in dtype"
    if _is_torch_function_mode_enabled():
        for mode in _get_current_function_mode_stack():
            # PyTorch's modes, which set a default device or trace, treat all operators alike.
            if not type(mode).__module__.startswith(("torch.", "torch_tcmm.")):
                return f"the mode {type(mode).__name__} may handle PyTorch's linear in its own way"
    return None


def _data_obstacle(tensor: Tensor) -> str | None:
    """The obstacles that TorchScript can see too."""
    if tensor.is_nested:
        return "a tensor is nested"
    if tensor.layout != torch.strided:
        return "a tensor has a sparse or opaque layout"
    if tensor.device.type not in ["cuda", "cpu", "meta"]:
        return f"there is no kernel for the device {tensor.device.type}"
    floats = [torch.bfloat16, torch.float16, torch.float32, torch.float64]
    integers = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
    if tensor.dtype not in floats + integers + [torch.complex64, torch.complex128]:
        return f"there is no kernel for the dtype {tensor.dtype}"
    return None


def plan_obstacle(weight: Tensor, options: _Options) -> str | None:
    """Why no kernel that the options allow can run on the weight's GPU in its dtype."""
    if not weight.is_cuda:
        return None
    dtype = weight.dtype
    if torch.is_autocast_enabled() and dtype.is_floating_point and dtype != torch.float64:
        dtype = torch.get_autocast_dtype("cuda")
    return _ask_planner(weight.device.index, dtype, *options) or None


def _constant_when_compiled(function: _Function) -> _Function:
    """`torch.compiler.assume_constant_result`, without its slow import of the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@contextmanager
def _untraced() -> Iterator[None]:
    """Hides a question to the library from every tracer and mode."""
    included, excluded = map(DispatchKeySet, (DispatchKey.BackendSelect, DispatchKey.Undefined))
    with torch._C.DisableTorchFunction(), torch._C._ForceDispatchKeyGuard(included, excluded):
        yield


def _refusal_of(dtype: torch.dtype, **options: Any) -> str:
    """Why the planner refuses an ordinary product, or nothing."""
    with _untraced():
        operand = torch.empty(256, 256, dtype=dtype, device="meta")
        try:
            explain(operand, operand, **options)
        except RuntimeError as refusal:
            return str(refusal).removeprefix("tcmm: ")
    return ""


@_constant_when_compiled
def _ask_planner(
    gpu: int,
    dtype: torch.dtype,
    precision: str | None,
    kernel: str | None,
    batch_invariant: bool | None,
) -> str:
    if not torch.cuda.is_available():  # Fake tensors can be exported for a GPU that is not there
        return ""
    with torch.cuda.device(gpu):
        return _refusal_of(
            dtype, precision=precision, kernel=kernel, batch_invariant=batch_invariant
        )


def _is_batch_invariant(option: bool | None) -> bool:
    if option is not None:
        return option
    if not torch.jit.is_scripting():
        return _override_is_invariant()
    is_invariant: bool = torch.ops.tcmm._override_is_invariant()
    return is_invariant


@_constant_when_compiled
def _override_is_invariant() -> bool:
    with _untraced():
        return bool(ops._override_is_invariant())


def is_foreign(tensor: Tensor) -> bool:
    """Whether it is of a class that runs operators in its own way, as a quantized tensor is."""
    if not torch.jit.is_scripting():
        return _subclass_obstacle(tensor) is not None
    return False


def _subclass_obstacle(tensor: Any) -> str | None:
    cls = type(tensor)
    if cls in _PLAIN_TYPES or cls.__name__ in _TRANSPARENT_TYPES or isinstance(tensor, Proxy):
        return None
    if cls.__name__ == "DTensor":
        return _subclass_obstacle(tensor._local_tensor)
    if not isinstance(tensor, Tensor) or _has_own_operators(cls):
        return f"an operand is a {cls.__name__}, which does not know tcmm's operators"
    return None


@_constant_when_compiled
def _has_own_operators(cls: type) -> bool:
    stock = [inspect.getattr_static(base, hook) for base in (Tensor, Parameter) for hook in _HOOKS]
    return any(inspect.getattr_static(cls, hook) not in stock for hook in _HOOKS)
