"""The steps that `from_pretrained` runs for `load_quantized`.

Before the weights load, each quantized layer swaps its weight for buffers like the checkpoint's
tensors, which `transformers` then fills. Afterwards the layers are repacked one at a time.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.modeling_utils import load_state_dict
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from torch_tcmm.linear_layers import stock_class
from torch_tcmm.quantization.checkpoints.methods import NATIVE, reader_for
from torch_tcmm.quantization.checkpoints.stored import Stored
from torch_tcmm.quantization.layer import QuantizedLinear, half_dtype
from torch_tcmm.quantization.packing import pack
from torch_tcmm.quantization.plain import HALF_DTYPES
from torch_tcmm.quantization.sources import matrix_of
from torch_tcmm.quantization.swapping import become

_Tensors = dict[str, Tensor]


@register_quantization_config(NATIVE)
class Settings(QuantizationConfigMixin):  # type: ignore[misc]
    """`source` is the checkpoint's own configuration. It is dropped once the layers are tcmm's."""

    def __init__(self, quant_method: str = NATIVE, **request: Any) -> None:
        self.quant_method = quant_method
        self.__dict__.update(request)


@register_quantizer(NATIVE)
class Quantizer(HfQuantizer):  # type: ignore[misc]
    requires_calibration = True  # It only loads what is quantized already.
    is_trainable = True
    is_compileable = True

    def __init__(self, quantization_config: Settings, **kwargs: Any) -> None:
        super().__init__(Settings(), **kwargs)
        request = vars(quantization_config)
        self._reader = reader_for(request.get("source", {"quant_method": NATIVE}))
        self._key_mapping = request.get("key_mapping")
        self._is_declared = request.get("is_declared", True)
        self._layers: dict[str, Stored] = {}

    def is_serializable(self) -> bool:
        return True

    def validate_environment(self, device_map: Any = None, **_: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise ValueError("tcmm: a quantized model cannot be offloaded to the CPU or the disk")

    def preprocess_model(self, model: Any, dtype: Any = None, **kwargs: Any) -> None:
        self._dtype = dtype
        super().preprocess_model(model, dtype, **kwargs)

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str], **_: Any
    ) -> None:
        stored = _contents(checkpoint_files)
        if not self._is_declared and not any("codes" in tensors for tensors in stored.values()):
            raise ValueError(
                "tcmm: this checkpoint's config.json has no quantization_config. If it is not "
                "quantized, load it with from_pretrained, and then call quantize"
            )
        locate = _locator(model, self._key_mapping)
        for owner, tensors in stored.items():
            marks = [
                name
                for name, tensor in tensors.items()
                if _holds_codes(name, tensor)
                # A model may have a parameter of its own with a name such as "scales".
                or (self._is_companion(name) and not locate(f"{owner}.{name}"))
            ]
            if not marks:
                continue
            key = locate(f"{owner}.weight") or ""
            name = key.removesuffix(".weight")
            if not key or not stock_class(model.get_submodule(name)):
                raise ValueError(
                    f"tcmm: cannot load this checkpoint: {owner}.{marks[0]} belongs to no linear "
                    "layer. Quantized experts, embeddings and scaled activations are not supported"
                )
            self._prepare(model.get_submodule(name), name, owner, tensors)
            ties = model.all_tied_weights_keys
            for tied in [target for target, source in ties.items() if key in (target, source)]:
                del ties[tied]

    def _is_companion(self, name: str) -> bool:
        """Whether this method keeps a part of a weight under that name."""
        is_of_activations = name.startswith(("input_", "output_", "activation_"))
        return name in self._reader.names and name != "weight" and not is_of_activations

    def _prepare(self, layer: Any, name: str, owner: str, tensors: _Tensors) -> None:
        rows, columns = matrix_of(layer).shape
        stored = Stored(owner, rows, columns, half_dtype(self._dtype), tensors)
        for unknown in sorted(tensors.keys() - {"bias", *self._reader.names}):
            stored.refuse(unknown, "is not a tensor of this method")
        # Models initialise their children's weights by name. On the meta device that does nothing.
        placeholder = layer._parameters.pop("weight").detach()
        if "weight" not in tensors:
            vars(layer)["weight"] = placeholder
        if "bias" in tensors and layer.bias is None:
            layer.bias = Parameter(placeholder.new_empty(rows))
            layer._bias_is_extra = True
        for key in tensors.keys() - {"bias"}:
            layer.register_buffer(key, tensors[key])
        self._layers[name] = stored

    def _process_model_after_weight_loading(self, model: Module, **_: Any) -> Module:
        for parameter in model.parameters():
            # transformers 5.17 does not cast a tensor that it has renamed.
            if parameter.dtype in HALF_DTYPES:
                parameter.data = parameter.data.to(self._dtype)
        while self._layers:
            name, stored = self._layers.popitem()
            self._repack(model.get_submodule(name), stored)
        return model

    def _repack(self, layer: Any, stored: Stored) -> None:
        # A module that transformers keeps in float32 has had its fp8 codes widened.
        tensors = {
            key: layer._buffers.pop(key).to(like.dtype)
            for key, like in stored.tensors.items()
            if key != "bias"
        }
        plain, permutation = self._reader.read(replace(stored, tensors=tensors))
        # AutoGPTQ gives every layer a bias, if only of zeros.
        if vars(layer).pop("_bias_is_extra", False) and not layer.bias.any():
            layer.bias = None
        become(layer, QuantizedLinear._like(layer, pack(plain), permutation))


def _contents(files: list[str]) -> dict[str, _Tensors]:
    """Each module's tensors, on the meta device."""
    stored: dict[str, _Tensors] = defaultdict(dict)
    with torch.device("cpu"):
        for file in files:
            # This maps the file and reads no value. Loading straight to meta would refuse e8m0.
            for key, tensor in load_state_dict(file, map_location="cpu").items():
                owner, _, name = key.rpartition(".")
                stored[owner][name] = tensor.to("meta")
    return stored


def _holds_codes(name: str, tensor: Tensor) -> bool:
    return tensor.itemsize == 1 if tensor.is_floating_point() else name == "weight"


def _locator(model: Any, key_mapping: Any) -> Callable[[str], str | None]:
    """Gives the model's name for a checkpoint's tensor, if the model takes it as it is."""
    conversions = get_model_conversion_mapping(model, key_mapping)
    renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
    converters = [each for each in conversions if isinstance(each, WeightConverter)]
    weights = model.state_dict()

    def locate(key: str) -> str | None:
        name, converter = rename_source_key(
            key, renamings, converters, model.base_model_prefix, weights
        )
        if name not in weights:
            return key if key in weights else None
        return None if converter else str(name)

    return locate
