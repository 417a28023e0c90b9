"""vmap rules: the mapped dimension becomes the outermost batch dimension of one product."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_tcmm._library import ops

_Dims = Sequence[int | None]


def _batch_first(tensors: Sequence[Tensor | None], dims: _Dims) -> list[Any]:
    """Lines the tensors up so that the mapped dimension broadcasts like any other."""
    pairs = list(zip(tensors, dims, strict=True))
    rank = max(tensor.dim() + (dim is None) for tensor, dim in pairs if tensor is not None)
    aligned = []
    for tensor, dim in pairs:
        if tensor is not None and dim is not None:
            tensor = tensor.movedim(dim, 0)
            while tensor.dim() < rank:
                tensor = tensor.unsqueeze(1)
        aligned.append(tensor)
    return aligned


def _spanning_batch(size: int, a: Tensor, b: Tensor, dims: _Dims) -> Tensor:
    """``a``, repeated by a view if neither operand is mapped: only they set the result's shape."""
    if any(dim is not None for dim in dims):
        return a
    return a.expand(size, *[1] * (b.dim() - a.dim()), *a.shape)


@torch.library.register_vmap(ops._product.default)  # type: ignore[untyped-decorator]
def _product(info: Any, dims: _Dims, *tensors: Tensor | None, **options: Any) -> tuple[Tensor, int]:
    a, b, *c = _batch_first(tensors, dims)
    a = _spanning_batch(info.batch_size, a, b, dims[:2])
    return ops._product.default(a, b, *c, **options), 0


@torch.library.register_vmap(ops._product_into.default)  # type: ignore[untyped-decorator]
def _product_into(info: Any, dims: _Dims, *tensors: Tensor, **options: Any) -> tuple[None, None]:
    if dims[0] is None:
        raise RuntimeError(
            "tcmm: under vmap, the tensor that is written in place must be mapped over when an "
            "operand is; map over it too, or use the form that returns a new tensor"
        )
    c, a, b = _batch_first(tensors, dims)
    ops._product_into.default(c, _spanning_batch(info.batch_size, a, b, dims[1:]), b, **options)
    return None, None


@torch.library.register_vmap(ops._fused.default)  # type: ignore[untyped-decorator]
def _fused(
    info: Any, dims: _Dims, *tensors: Tensor | None, **options: Any
) -> tuple[tuple[Tensor, ...], _Dims]:
    a, b, *rest = _batch_first(tensors, dims)
    is_gated = bool(rest) and rest[0] is not None
    if is_gated and (dims[1] is None) != (dims[2] is None):
        b, rest[0] = torch.broadcast_tensors(b, rest[0])
    a = _spanning_batch(info.batch_size, a, b, dims[:3])
    keep = options.get("keep", False)
    # An output that is not kept is one empty tensor for all samples.
    out_dims = (0, 0 if keep else None, 0 if keep and is_gated else None)
    return ops._fused.default(a, b, *rest, **options), out_dims


def _one_by_one(
    operator: Any, info: Any, dims: _Dims, *tensors: Tensor | None, **options: Any
) -> tuple[Tensor, int]:
    """For operands that have no batch, so that each sample is a product of its own."""

    def sample(index: int) -> list[Tensor | None]:
        pairs = zip(tensors, dims, strict=True)
        return [t if t is None or dim is None else t.select(dim, index) for t, dim in pairs]

    return torch.stack([operator(*sample(i), **options) for i in range(info.batch_size)]), 0


@torch.library.register_vmap(ops._scaled_product.default)  # type: ignore[untyped-decorator]
def _scaled_product(
    info: Any, dims: _Dims, *tensors: Tensor | None, **options: Any
) -> tuple[Tensor, int]:
    return _one_by_one(ops._scaled_product.default, info, dims, *tensors, **options)


@torch.library.register_vmap(ops._packed_product.default)  # type: ignore[untyped-decorator]
def _packed_product(
    info: Any, dims: _Dims, x: Tensor, *layer: Tensor | None, **options: Any
) -> tuple[Tensor, int]:
    # A scalar sample is refused there. As a batch it would pass for a vector.
    if dims[0] is None or x.dim() == 1 or any(dim is not None for dim in dims[1:]):
        return _one_by_one(ops._packed_product.default, info, dims, x, *layer, **options)
    return ops._packed_product.default(x.movedim(dims[0], 0), *layer, **options), 0


def _refuse(*_arguments: Any, **_options: Any) -> None:
    raise RuntimeError("tcmm: grouped_mm and experts do not support vmap; loop over the samples")


for _operator in (
    ops._grouped_product,
    ops._route,
    ops._experts,
    ops._expert_gate,
    ops._spread_rows,
    ops._sum_rows,
):
    torch.library.register_vmap(_operator.default, _refuse)
