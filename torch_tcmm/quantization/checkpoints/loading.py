"""`from_pretrained` for a quantized checkpoint, on tcmm's layers."""

import copy
import os
from typing import Any

from torch_tcmm.quantization.checkpoints.methods import NATIVE, reader_for

# These say where the files are, so the configuration needs them as the weights do.
_LOCATION = (
    *("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder"),
    *("token", "trust_remote_code", "code_revision"),
)
_UNSUPPORTED = ("quantization_config", "gguf_file", "tp_plan", "distributed_config", "state_dict")


def load_quantized(name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:
    """Loads a block-fp8, GPTQ, AWQ or compressed-tensors checkpoint of a dense model.

    It also loads what `save_pretrained` wrote for such a model, or after `quantize`. Each quantized
    layer becomes a `nn.QuantizedLinear`, and no weight is ever expanded. Another method, another
    bit width or a missing tensor raises a `ValueError` that names it.

    Args:
        name_or_path: A folder, or a model's name on the Hugging Face Hub.
        **kwargs: Those of `from_pretrained`, such as `dtype`, `device_map` and `revision`.
    """
    import transformers

    from torch_tcmm.quantization.checkpoints import quantizer  # noqa: F401 (it registers itself)

    if given := [name for name in _UNSUPPORTED if kwargs.get(name) is not None]:
        raise TypeError(f"tcmm: load_quantized does not take {given[0]}")
    location = {name: kwargs[name] for name in _LOCATION if name in kwargs}
    config = kwargs.pop("config", None) or name_or_path
    if isinstance(config, str | os.PathLike):
        # It applies the settings that it knows, such as `use_cache`, and returns the others.
        dtypes = {name: kwargs.pop(name) for name in ("dtype", "torch_dtype") if name in kwargs}
        config, kwargs = transformers.AutoConfig.from_pretrained(
            config, return_unused_kwargs=True, **kwargs
        )
        kwargs = kwargs | location | dtypes
        kwargs.pop("name_or_path", None)
    config = copy.deepcopy(config)
    source = _take_quantization_config(config)
    config.quantization_config = {
        "quant_method": NATIVE,
        "source": source or {"quant_method": NATIVE},
        "is_declared": source is not None,  # `quantize` leaves a model's configuration alone.
        "key_mapping": kwargs.get("key_mapping"),
    }
    reader_for(config.quantization_config["source"])  # Refuses before any weight is downloaded.

    wants_report = kwargs.pop("output_loading_info", False)
    model, report = _model_class(config, kwargs).from_pretrained(
        name_or_path, config=config, output_loading_info=True, **kwargs
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"tcmm: cannot load this checkpoint: it lacks {', '.join(missing)}")
    return (model, report) if wants_report else model


def _take_quantization_config(config: Any) -> dict[str, Any] | None:
    """A model of several parts may keep it with its language model."""
    parts = (config, config.get_text_config(decoder=True))
    found = [vars(part).pop("quantization_config", None) for part in parts]
    return next((dict(each) for each in found if each), None)


def _model_class(config: Any, kwargs: dict[str, Any]) -> Any:
    """The class that saved the checkpoint."""
    import transformers

    name = (config.architectures or [""])[0]
    if kwargs.get("trust_remote_code"):
        for auto, target in getattr(config, "auto_map", {}).items():
            if auto.startswith("AutoModel") and target.endswith(f".{name}"):
                return getattr(transformers, auto)
    return getattr(transformers, name, transformers.AutoModelForCausalLM)
