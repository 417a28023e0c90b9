"""The `weight` of a quantized layer, for code that expects every linear layer to have one.

PEFT and many models ask it only for a dtype or a device, so it is expanded only when an operator
reads it. A write raises, since it would go to a temporary: a merged adapter would just vanish.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_REFUSAL = (
    "tcmm: the weight of a QuantizedLinear is read-only. To merge an adapter, load it onto the "
    "unquantized model, merge it there, and quantize the result"
)


class ReadOnlyWeight(Tensor):
    _expand: Callable[[], Tensor]

    @staticmethod
    def __new__(cls: Any, like: Tensor, expand: Callable[[], Tensor]) -> "ReadOnlyWeight":
        """`like` has the shape, dtype and device of what `expand` returns."""
        self: ReadOnlyWeight = Tensor._make_wrapper_subclass(
            cls, like.shape, dtype=like.dtype, device=like.device
        )
        self._expand = expand
        return self

    def __repr__(self) -> str:  # type: ignore[override]
        return f"ReadOnlyWeight({self._expand()})"

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            raise RuntimeError(_REFUSAL)
        super().__setattr__(name, value)

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operator: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        formals = operator._schema.arguments
        given = dict(zip((formal.name for formal in formals), args, strict=False)) | (kwargs or {})
        written = [given.get(formal.name) for formal in formals if formal.is_write]
        if any(isinstance(tensor, cls) for tensor in tree_leaves(written)):
            raise RuntimeError(_REFUSAL)
        if operator is torch.ops.aten.detach.default:
            return cls(args[0], args[0]._expand)
        args, kwargs = tree_map_only(cls, lambda weight: weight._expand(), (args, kwargs or {}))
        result = operator(*args, **kwargs)
        if not operator.is_view:
            return result

        def guard(output: Tensor) -> Tensor:
            """A write to a view would be lost too. `to` and `reshape` may have made a copy."""
            is_view = output.untyped_storage() is args[0].untyped_storage()
            return cls(output, output.contiguous) if is_view else output

        return tree_map_only(Tensor, guard, result)
