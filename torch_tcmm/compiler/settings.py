"""The backend's own options, and the questions that it asks the planner."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_map_only

from torch_tcmm._library import ops
from torch_tcmm.compiler.values import hint
from torch_tcmm.heads import without_fp8

PREFIX = "tcmm."


@dataclass(frozen=True)
class Settings:
    """The operators' options, and ``gpu``: a card to plan for in place of the tensors' own."""

    precision: str | None = None
    kernel: str | None = None
    batch_invariant: bool | None = None
    gpu: str | None = None

    @classmethod
    def split(cls, options: dict[str, Any]) -> tuple["Settings", dict[str, Any]]:
        """Returns ours and Inductor's."""
        names = {PREFIX + field.name: field.name for field in fields(cls)}
        others = {key: value for key, value in options.items() if key not in names}
        for key in others:
            if key.startswith(PREFIX):
                raise RuntimeError(f"tcmm: unknown option '{key}'; use one of {', '.join(names)}")
        settings = cls(**{name: options[key] for key, name in names.items() if key in options})
        # A misspelt value fails here, even if the graph has no product to rewrite.
        with unset_fake_temporarily():
            empty = torch.empty(0, 0, device="meta")
            ops._product(empty, empty, **settings.keywords())
        return settings, others

    def for_a_head(self) -> "Settings":
        return Settings(**without_fp8(asdict(self)))

    def keywords(self) -> dict[str, Any]:
        """For a primitive. With "any", other sizes of a dynamic graph may still go to PyTorch."""
        return {
            "precision": self.precision,
            "kernel_name": self.kernel or "any",
            "batch_invariant": self.batch_invariant,
        }

    def ask(self, question: Any, a: Tensor, *others: Any, **keywords: Any) -> Any:
        """Calls one of the planner's operators on fake tensors. None if there is no card for it."""
        if not (a.is_cuda or self.gpu):
            return None
        device = a.device.index if a.is_cuda else -1
        with unset_fake_temporarily():
            layouts = tree_map_only(Tensor, _layout_of, (a, *others))
            return question(*layouts, **keywords, gpu=self.gpu, device=device)

    def takes_plain_products(self, like: Tensor, dtype: torch.dtype) -> bool:
        """Whether an ordinary product in ``dtype`` would run on tcmm, on the card of ``like``."""
        square = like.new_empty((1024, 1024), dtype=dtype)
        return self.ask(ops._estimate, square, square, **self.keywords()) is not None


def _layout_of(tensor: Tensor) -> Tensor:
    sizes, strides = ([*map(hint, numbers)] for numbers in (tensor.shape, tensor.stride()))
    return torch.empty_strided(sizes, strides, dtype=tensor.dtype, device="meta")
