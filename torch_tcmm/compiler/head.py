"""Finds a linear layer and the cross-entropy of its logits in Dynamo's graph.

Both are still whole there. After autograd, the loss and its derivative are dozens of nodes.
"""

import inspect
import operator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.nn import functional

from torch_tcmm._library import ops
from torch_tcmm.compiler.nodes import arguments_of
from torch_tcmm.compiler.values import FUSIBLE_DTYPES, HALF_DTYPES, same_sizes, value_of

_RESHAPES = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "contiguous")
_CASTS = ("float", "to", "type", "type_as")
_TRANSPOSES = ("transpose", "permute", "movedim", "swapaxes")


class Step(Enum):
    """What a node between the layer and the loss does to the logits."""

    RESHAPE = auto()  # Or a cast: every row stays, in its order
    SLICE = auto()  # Some rows stay
    TRANSPOSE = auto()  # The classes go to dimension 1, where cross_entropy wants them
    INSIDE_CAP = auto()
    CAP = auto()


@dataclass(frozen=True)
class Head:
    layer: Node
    x: Node
    weight: Node
    weight_is_transposed: bool
    bias: Node | None
    steps: dict[Node, Step]  # From the layer to the loss
    softcap: float | None
    loss: Node
    arguments: dict[str, Any]  # Of cross_entropy, by name


def find_head(loss: Node) -> Head | None:
    arguments = _loss_arguments(loss)
    if arguments is None:
        return None
    node: Node = arguments["input"]
    steps: dict[Node, Step] = {}
    if value_of(node).dim() != 2:
        if not _moves_classes(node):
            return None
        steps[node], node = Step.TRANSPOSE, node.all_input_nodes[0]
    softcap = None
    while (operands := _layer_operands(node)) is None:
        if softcap is None and (cap := _soft_cap(node)):
            softcap, tanh, divide = cap
            steps |= {node: Step.CAP, tanh: Step.INSIDE_CAP, divide: Step.INSIDE_CAP}
            node = divide
        elif step := _step_on_rows(node):
            steps[node] = step
        else:
            return None
        node = node.all_input_nodes[0]

    x, weight, is_transposed, bias = operands
    # The fused operator runs where the loss does, so nothing before it may be written in place.
    tensors = [value_of(n) for n in (x, weight, bias, node, *steps) if n is not None]
    if not all(_is_plain(tensor) and tensor._version == 0 for tensor in tensors):
        return None
    fits = (
        value_of(node).dtype in FUSIBLE_DTYPES
        and value_of(weight).dim() == 2
        and (bias is None or same_sizes(value_of(bias).shape, value_of(node).shape[-1:]))
        and value_of(loss).requires_grad == value_of(node).requires_grad
    )
    steps = dict(reversed(steps.items()))
    head = Head(node, x, weight, is_transposed, bias, steps, softcap, loss, arguments)
    return head if fits else None


def _is_plain(value: Any) -> bool:
    """Not a subclass such as DTensor, nor a wrapper of torch.func."""
    return type(value) is FakeTensor and value.layout == torch.strided and not value.is_inference()


def _name(node: Any) -> str | None:
    """The same for ``x.view`` and ``torch.reshape``, and None for a function of the user's."""
    if (
        not isinstance(node, Node)
        or not node.args
        or node.op not in ("call_method", "call_function")
    ):
        return None
    if isinstance(node.target, str):
        return node.target
    name: str = getattr(node.target, "__name__", "")
    is_known = any(getattr(module, name, None) is node.target for module in (torch, operator))
    return name if is_known else None


def _loss_arguments(node: Node) -> dict[str, Any] | None:
    if node.target is not functional.cross_entropy:
        return None
    bound = inspect.signature(functional.cross_entropy).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    arguments, target = bound.arguments, value_of(bound.arguments["target"])
    is_simple = (
        all(arguments[name] is None for name in ("weight", "size_average", "reduce"))
        and arguments["reduction"] in ("mean", "sum", "none")
        and _is_plain(target)
        and target.dtype == torch.int64
    )
    return arguments if is_simple else None


def _layer_operands(node: Node) -> tuple[Any, Any, bool, Any] | None:
    """x, the weight, whether that is [in_features, classes], and the bias."""
    if node.target in (functional.linear, ops.linear, ops.linear.default):
        given = arguments_of(node, ("input", "weight", "bias", "residual"))
        x, weight, bias = (given.pop(name, None) for name in ("input", "weight", "bias"))
        # It only keeps the layer out of fp8, as the loss's primitive does too.
        if given.get("precision") == "ieee" and value_of(node).dtype in HALF_DTYPES:
            del given["precision"]
        # A converted layer passes kernel="any". Any other option is the layer's own.
        is_plain = x and all(value in (None, "any") for value in given.values())
        return (x, weight, False, bias) if is_plain else None
    if _name(node) in ("matmul", "mm") and len(node.args) == 2 and not node.kwargs:
        return node.args[0], node.args[1], True, None
    return None


def _step_on_rows(node: Node) -> Step | None:
    name = _name(node)
    if name not in (*_RESHAPES, *_CASTS, "getitem"):
        return None
    source, result = value_of(node.args[0]), value_of(node)
    if not isinstance(source, torch.Tensor) or not isinstance(result, torch.Tensor):
        return None
    if not same_sizes(source.shape[-1:], result.shape[-1:]) or source.device != result.device:
        return None
    if name in _CASTS:
        return Step.RESHAPE if result.dtype in (source.dtype, torch.float32) else None
    if name in _RESHAPES:
        return Step.RESHAPE if result.dtype == source.dtype else None
    index = node.args[1] if isinstance(node.args[1], tuple) else (node.args[1],)
    return Step.SLICE if all(i is ... or isinstance(i, slice) for i in index) else None


def _moves_classes(node: Node) -> bool:
    if _name(node) not in _TRANSPOSES or value_of(node).dim() < 3:
        return False
    result, expected = value_of(node), value_of(node.args[0]).movedim(-1, 1)
    return same_sizes((*result.shape, *result.stride()), (*expected.shape, *expected.stride()))


def _soft_cap(node: Node) -> tuple[float, Node, Node] | None:
    """For ``cap * tanh(logits / cap)``: the cap, and the nodes of the tanh and the division."""
    if _name(node) != "mul" or len(node.args) != 2:
        return None
    tanh, cap = node.args if _name(node.args[0]) == "tanh" else node.args[::-1]
    if not isinstance(tanh, Node) or _name(tanh) != "tanh":
        return None
    divide = tanh.all_input_nodes[0]
    if _name(divide) not in ("truediv", "div") or divide.kwargs:
        return None
    caps = [value_of(cap), value_of(divide.args[1])]
    if not all(isinstance(value, (int, float, torch.SymFloat)) for value in caps):
        return None
    return (float(caps[0]), tanh, divide) if float(caps[0]) == float(caps[1]) > 0 else None
