"""Small `transformers` models, and writers for each checkpoint format, from its description."""

import json

import pytest
import torch

from tests.quantization.support import in_words, random_grid

transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")

VOCABULARY = 48


def build(name="llama", dtype=torch.bfloat16, **settings):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
    if name != "gpt2":
        sizes |= {"intermediate_size": 128, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(name, **sizes | settings)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def logits(model):
    return model(torch.arange(7, device=model.device)[None]).logits


def gptq(grid, *, v2=False, g_idx=True):
    zeros = in_words(grid.zeros.T, grid.bits)
    zeros = zeros if v2 else zeros - in_words(torch.ones_like(grid.zeros.T), grid.bits)
    tensors = {"qweight": in_words(grid.values, grid.bits).T, "qzeros": zeros}
    return tensors | {"scales": grid.scales.T} | ({"g_idx": grid.groups.int()} if g_idx else {})


def awq(grid):
    def words(values):
        return in_words(values.T.unflatten(1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]].flatten(1), 4)

    return {"qweight": words(grid.values), "qzeros": words(grid.zeros), "scales": grid.scales.T}


def compressed_tensors(grid, *, symmetric=False, g_idx=False):
    tensors = {"weight_scale": grid.scales}
    if grid.format == "fp8":
        return tensors | {"weight": grid.values, "input_scale": torch.ones(1)}
    tensors["weight_packed"] = in_words(grid.values, grid.bits)
    tensors["weight_shape"] = torch.tensor(grid.values.shape)
    if not symmetric:
        tensors["weight_zero_point"] = in_words(grid.zeros.T, grid.bits).T
    return tensors | ({"weight_g_idx": grid.groups.int()} if g_idx else {})


def fp8(grid):
    """It also makes the grid's scales those of blocks."""
    blocks = grid.scales[::128].float()
    grid.scales = blocks.repeat_interleave(128, dim=0)[: len(grid.scales)]
    return {"weight": grid.values, "weight_scale_inv": blocks}


def compressed_config(*schemes):
    groups = {f"group_{i}": {"targets": ["Linear"], "weights": s} for i, s in enumerate(schemes)}
    return {"quant_method": "compressed-tensors", "format": "pack-quantized"} | {
        "config_groups": groups
    }


def tensors_of(model):
    """Its checkpoint's tensors: a tied weight is saved once."""
    return {name: tensor.detach().clone() for name, tensor in model.named_parameters()}


def plant(model, tensors, name, write, format, group_size, **options):
    """Gives a layer a random weight, in the model as it is and in `tensors` as `write` packs it."""
    layer = model.get_submodule(name)
    weight = layer.weight.data if isinstance(layer, torch.nn.Linear) else layer.weight.data.T
    grid = random_grid(format, *weight.shape, group_size, torch.float16, **options)
    tensors.pop(f"{name}.weight", None)
    tensors.update({f"{name}.{key}": tensor for key, tensor in write(grid).items()})
    weight.copy_(grid.weight(weight.dtype))


def save(folder, model, tensors, quantization_config, shards=1):
    config = model.config.to_dict() | {"architectures": [type(model).__name__]}
    if quantization_config is not None:
        config["quantization_config"] = quantization_config
    (folder / "config.json").write_text(json.dumps(config))
    # Neighbours go to different files, which splits every layer among them.
    files = {key: f"part-{i % shards}.safetensors" for i, key in enumerate(tensors)}
    if shards == 1:
        files = dict.fromkeys(tensors, "model.safetensors")
    else:
        index = {"metadata": {}, "weight_map": files}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    for file in set(files.values()):
        part = {key: tensors[key].contiguous() for key in tensors if files[key] == file}
        safetensors.save_file(part, folder / file, {"format": "pt"})
    return folder
