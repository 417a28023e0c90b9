"""Puts a plain weight into a `state_dict`, and takes a checked one out."""

from typing import Any

import torch
from torch import Tensor

from torch_tcmm.quantization.plain import BITS, HALF_DTYPES, Plain


def entries(plain: Plain, prefix: str = "") -> dict[str, Tensor]:
    tensors = {"codes": plain.codes, "scales": plain.scales, "zeros": plain.zeros}
    return {prefix + name: tensor for name, tensor in tensors.items() if tensor is not None}


def take(
    state_dict: dict[str, Any], prefix: str, model: Plain, missing: list[str], errors: list[str]
) -> tuple[Plain | None, Tensor | None]:
    """Removes a weight like `model`, and its permutation. Without a whole one, it says why."""
    wanted = entries(model)
    found = {name: state_dict.pop(prefix + name) for name in wanted if prefix + name in state_dict}
    permutation = state_dict.pop(prefix + "permutation", None)
    if absent := [prefix + name for name in wanted if name not in found]:
        missing += absent
        if found or permutation is not None:
            errors.append(f"tcmm: a quantized weight loads whole, and lacks {', '.join(absent)}")
        return None, None
    plain = model._replace(**found)
    if flaw := flaw_of(plain, permutation, model):
        errors.append(f"tcmm: {prefix}{flaw}")
        return None, None
    if plain.scales.dtype not in HALF_DTYPES:
        plain = plain._replace(scales=plain.scales.to(model.scales.dtype))
    return plain, None if permutation is None else permutation.to(torch.int32)


def flaw_of(plain: Plain, permutation: Tensor | None, model: Plain) -> str | None:
    """What is wrong with the tensors of a weight that should be like `model`."""
    for (name, tensor), wanted in zip(entries(plain).items(), entries(model).values(), strict=True):
        fits = tensor.is_floating_point() if name == "scales" else tensor.dtype == wanted.dtype
        if not fits or tensor.shape != wanted.shape:
            return (
                f"{name} is {tensor.dtype} {list(tensor.shape)}, but {model.format} with "
                f"group_size={model.group_size} needs {wanted.dtype} {list(wanted.shape)}"
            )
    top = 2 ** BITS[model.format] - 1
    if plain.zeros is not None and not plain.zeros.is_meta and (plain.zeros > top).any():
        return f"zeros has a value above {top}"
    if permutation is not None and not permutation.is_meta:
        columns = torch.arange(model.in_features, device=permutation.device)
        if not torch.equal(permutation.sort().values, columns):
            return f"permutation does not hold each of the {model.in_features} columns once"
    return None
