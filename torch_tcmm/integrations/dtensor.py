"""DTensor's sharding rules: the ways in which one mesh dimension can divide a product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import OpSchema, OpStrategy, RuntimeSchemaInfo
from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy
from torch.fx.experimental.symbolic_shapes import guard_or_false

from torch_tcmm._library import ops

_ROWS, _COLUMNS = -2, -1


@dataclass
class _Division:
    """The placements of the result, of ``a``, of ``b`` and ``up``, and of each addend."""

    out: Placement
    a: Placement
    b: Placement
    addends: list[Placement]


def _along(tensor: OpStrategy, dim: int) -> Placement:
    """Shards ``tensor`` along ``dim``, counted from the end, unless it is broadcast there."""
    if -dim > tensor.ndim or guard_or_false(tensor.shape[dim] == 1):
        return Replicate()
    return Shard(tensor.ndim + dim)


def _divisions(
    a: OpStrategy, b: OpStrategy, addends: Sequence[OpStrategy], may_split_k: bool
) -> Iterator[_Division]:
    yield _Division(Replicate(), Replicate(), Replicate(), [Replicate() for _ in addends])
    rank = max(a.ndim, b.ndim)
    for dim in range(-rank, 0):
        in_a = Replicate() if dim == _COLUMNS else _along(a, dim)
        in_b = Replicate() if dim == _ROWS else _along(b, dim)
        if in_a.is_shard() or in_b.is_shard():
            yield _Division(Shard(rank + dim), in_a, in_b, [_along(c, dim) for c in addends])
    if may_split_k:
        yield _Division(
            Partial(), Shard(a.ndim - 1), Shard(b.ndim - 2), [Partial() for _ in addends]
        )


def _can_share_out(addend: OpStrategy) -> bool:
    """DTensor makes partial sums of an addend by dividing it, which integers do not survive."""
    dtype = addend.strategies[0].output_spec.tensor_meta.dtype  # type: ignore[union-attr]
    return dtype.is_floating_point or dtype.is_complex


def _product(schema: OpSchema) -> OpStrategy:
    a, b, *addends = schema.args_strategy
    divisions = _divisions(a, b, addends, all(map(_can_share_out, addends)))
    return _on_whole_mesh(schema, [[d.out, d.a, d.b, *d.addends] for d in divisions])


def _product_into(schema: OpSchema) -> OpStrategy:
    c, a, b = schema.args_strategy
    # `c` keeps its placement: a redistributed copy would take the result in its place.
    choices = [[d.out, d.a, d.b] for d in _divisions(a, b, [c], may_split_k=True)]
    return _on_whole_mesh(schema, choices, inplace_op=True)


def _fused(schema: OpSchema) -> OpStrategy:
    is_gated = len(schema.args_schema) > 2 and schema.args_schema[2] is not None
    a, b, *rest = schema.args_strategy
    addends = rest[is_gated:]
    # An activation or a gate needs the whole sum.
    is_linear = not is_gated and schema.kwargs_schema.get("activation") is None
    keep = schema.kwargs_schema.get("keep", False)

    choices = []
    for d in _divisions(a, b, addends, is_linear and all(map(_can_share_out, addends))):
        kept = [d.out if is_kept else Replicate() for is_kept in (keep, keep and is_gated)]
        choices.append([d.out, *kept, d.a, *[d.b] * (1 + is_gated), *d.addends])
    return _on_whole_mesh(schema, choices)


def _on_whole_mesh(schema: OpSchema, choices: list[Any], inplace_op: bool = False) -> OpStrategy:
    """Each choice lists the placements of the outputs, then those of the tensor inputs."""
    return expand_to_full_mesh_op_strategy(
        schema.get_mesh_from_args(),
        schema,
        choices,
        input_index=len(schema.op._schema.returns),
        inplace_op=inplace_op,
    )


# DTensor caches its choice by these arguments. register_sharding would leave out the activation,
# and which of the optional tensors are None, so that one call would get the rule of another.
for _operator, _rule, _keywords in (
    (ops._product, _product, ["wide"]),
    (ops._product_into, _product_into, None),
    (ops._fused, _fused, ["activation", "keep", "wide"]),
):
    DTensor._op_dispatcher.sharding_propagator.register_op_strategy(
        _operator.default, _rule, RuntimeSchemaInfo(static_argnum=2, static_kwargkey=_keywords)
    )
