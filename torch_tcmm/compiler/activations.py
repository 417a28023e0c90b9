"""Recognises an activation by its values, however a model spells it or Inductor decomposes it."""

from functools import cache

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node, map_arg

from torch_tcmm.activations import activate
from torch_tcmm.compiler.values import value_of

aten = torch.ops.aten
CAST = torch.ops.prims.convert_element_type.default

# A function made of these has no corners, so it cannot follow an activation at every probe and
# leave it between them, as one with a clamp or a `where` could.
_SMOOTH = (
    *(aten.add, aten.sub, aten.mul, aten.div, aten.neg, aten.reciprocal, aten.pow),
    *(aten.exp, aten.erf, aten.tanh, aten.sigmoid),
)
_MOST_OPERATORS = 32
_TOLERANCE = 1e-7  # Of the input: about float32's rounding


def is_harmless_cast(node: Node, dtype: torch.dtype) -> bool:
    """Whether an epilogue, which works in float32, may skip the node. A cast to fp8 must stay."""
    return node.target is CAST and value_of(node).dtype in (dtype, torch.float32)


def find_activation(z: Node, dtype: torch.dtype) -> tuple[str, list[Node]] | None:
    """An activation of ``z``: its name, and its nodes with the result last."""
    for user in z.users:
        if user.target is aten.relu.default:
            return "relu", [user]
    with unset_fake_temporarily():
        probes, curves = _curves()
        values = {z: probes}
        waiting = list(z.users)
        while waiting and len(values) < _MOST_OPERATORS:
            node = waiting.pop(0)
            if node in values or not _is_smooth_function_of(node, values, dtype):
                continue
            values[node] = _evaluate(node, values)
            waiting += node.users
            for name, curve in curves.items():
                if ((values[node] - curve).abs() <= _TOLERANCE * probes.abs()).all():
                    return name, _nodes_between(z, node)
    return None


@cache
def _curves() -> tuple[Tensor, dict[str, Tensor]]:
    near = torch.linspace(0.01, 12, 400, dtype=torch.float64, device="cpu")
    sizes = torch.cat([near, 10 ** (near - 6)])
    probes = torch.cat([-sizes, sizes])
    return probes, {name: activate(name, probes) for name in ("gelu", "gelu_tanh", "silu")}


def _is_smooth_function_of(node: Node, values: dict[Node, Tensor], dtype: torch.dtype) -> bool:
    is_smooth = getattr(node.target, "overloadpacket", None) in _SMOOTH
    return (
        (is_harmless_cast(node, dtype) or (is_smooth and "rounding_mode" not in node.kwargs))
        and value_of(node).is_floating_point()
        and all(source in values for source in node.all_input_nodes)
    )


def _evaluate(node: Node, values: dict[Node, Tensor]) -> Tensor:
    arguments, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
    result: Tensor = arguments[0] if node.target is CAST else node.target(*arguments, **keywords)  # type: ignore
    return result


def _nodes_between(source: Node, result: Node) -> list[Node]:
    found = [result]
    for node in found:
        found += (n for n in node.all_input_nodes if n is not source and n not in found)
    return sorted(found)
