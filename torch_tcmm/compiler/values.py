"""What a graph's nodes say about their values. Nothing here ties a graph to a symbolic size."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import SymInt, Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

HALF_DTYPES = (torch.float16, torch.bfloat16)
# The dtypes whose products take an epilogue, or a loss, in float32.
FUSIBLE_DTYPES = (*HALF_DTYPES, torch.float32)

_SIZE_THAT_DEPENDS_ON_DATA = 1024


def value_of(argument: Any) -> Any:
    """The fake tensor or number behind a node, of Inductor's graphs or of Dynamo's."""
    if not isinstance(argument, Node):
        return argument
    return argument.meta.get("val", argument.meta.get("example_value"))


def fake_result(node: Node, like: Node) -> Any:
    """Runs a new node on fake values, in the fake mode of ``like``."""
    arguments, keywords = map_arg((node.args, node.kwargs), value_of)
    with value_of(like).fake_mode, enable_python_dispatcher():
        if isinstance(node.target, str):
            return getattr(arguments[0], node.target)(*arguments[1:], **keywords)
        return node.target(*arguments, **keywords)


def hint(size: int | SymInt) -> int:
    """The size in the call that is being compiled."""
    known = size if isinstance(size, int) else size.node.hint
    return _SIZE_THAT_DEPENDS_ON_DATA if known is None else int(known)


def elements_of(tensor: Tensor) -> int:
    return prod(map(hint, tensor.shape))


def same_sizes(left: Sequence[Any], right: Sequence[Any]) -> bool:
    return len(left) == len(right) and statically_known_true(sym_eq(tuple(left), tuple(right)))
