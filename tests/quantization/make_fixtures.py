"""Has each format's own library pack one seeded layer, and say what weight that stands for.

    python -m tests.quantization.make_fixtures gptqmodel|auto_gptq|autoawq|compressed_tensors|fp8

The tests need none of these libraries. Each file's metadata names the release that wrote it.
"""

import importlib.metadata
import importlib.util
import json
import sys
import tempfile
import types
from pathlib import Path

import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).parent / "fixtures"
ROWS, COLUMNS = 32, 128


def save(name, library, config, tensors, expected):
    tensors = {**tensors, "expected": expected}
    tensors = {key: tensor.detach().contiguous().clone() for key, tensor in tensors.items()}
    maker = f"{library} {importlib.metadata.version(library)}"
    metadata = {"made_by": maker, "quantization_config": json.dumps(config)}
    save_file(tensors, FOLDER / f"{name}.safetensors", metadata)


def import_without_its_models(package):
    """These packages import models on start-up that today's `transformers` no longer has."""
    module = types.ModuleType(package)
    module.__path__ = importlib.util.find_spec(package).submodule_search_locations
    sys.modules[package] = module


def on_a_grid(bits, group_size, *, is_reordered=False, least_zero=0):
    """A layer whose weight is already rounded, as calibration hands it to a packer."""
    groups = torch.arange(COLUMNS, dtype=torch.int32) // group_size
    groups = groups[torch.randperm(COLUMNS)] if is_reordered else groups
    shape = (ROWS, COLUMNS // group_size)
    scales = torch.rand(shape).add(1).div(2**bits).half().float()
    zeros = torch.randint(least_zero, 2**bits, shape).float()
    zeros[3::8, 0] = least_zero
    layer = torch.nn.Linear(COLUMNS, ROWS, bias=False, dtype=torch.float16)
    codes = torch.randint(2**bits, (ROWS, COLUMNS))
    layer.weight.data = ((codes - zeros[:, groups]) * scales[:, groups]).half()
    return layer, scales, zeros, groups


def gptqmodel():
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization import QuantizeConfig
    from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module

    for bits, format, is_reordered in (
        (4, "gptq", True),
        (4, "gptq_v2", False),
        (8, "gptq", False),
    ):
        settings = {"bits": bits, "group_size": 32, "sym": False, "desc_act": is_reordered}
        config = QuantizeConfig(**settings, format=format, offload_to_disk=False)
        packed = TorchLinear(**settings, in_features=COLUMNS, out_features=ROWS)
        packed.pack_original(*on_a_grid(bits, 32, is_reordered=is_reordered))
        packed._init_wf_unsqueeze_buffers()
        expected = packed.dequantize_weight().T
        if format == "gptq":
            convert_gptq_v2_to_v1_format_module(packed, config)
        written = {key: value for key, value in config.to_dict().items() if key != "meta"}
        save(f"gptqmodel_{format}_{bits}", "gptqmodel", written, packed.state_dict(), expected)


def auto_gptq():
    import transformers.pytorch_utils  # noqa: F401

    import_without_its_models("auto_gptq")
    from auto_gptq.nn_modules.qlinear.qlinear_cuda import QuantLinear

    for bits, group_size in ((4, 64), (8, COLUMNS)):
        # It cannot store a zero of 0.
        grid = on_a_grid(bits, group_size, is_reordered=True, least_zero=1)
        packed = QuantLinear(bits, group_size, COLUMNS, ROWS, bias=True)
        packed.pack(*grid)
        expected = packed(torch.eye(COLUMNS, dtype=torch.float16)).T
        config = {"quant_method": "gptq", "bits": bits, "desc_act": True, "sym": False}
        config["group_size"] = -1 if group_size == COLUMNS else group_size
        save(f"auto_gptq_{bits}", "auto_gptq", config, packed.state_dict(), expected)


def autoawq():
    import_without_its_models("awq")
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.utils.packing_utils import dequantize_gemm

    layer, scales, zeros, _ = on_a_grid(4, 64)
    packed = WQLinear_GEMM.from_linear(layer, 4, 64, scales=scales.T, zeros=zeros.T)
    expected = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, 64).T
    config = {"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": True}
    save("autoawq", "autoawq", config | {"version": "gemm"}, packed.state_dict(), expected)


def compressed_tensors():
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams

    by_token = {"num_bits": 8, "strategy": "token", "dynamic": True}
    schemes = {
        "int4": ({"num_bits": 4, "strategy": "group", "group_size": 32}, None),
        "int4_zeros": ({"num_bits": 4, "group_size": 64, "symmetric": False}, None),
        "int8_zeros": ({"num_bits": 8, "strategy": "channel", "symmetric": False}, None),
        "w8a8": ({"num_bits": 8, "strategy": "channel"}, by_token),
        "fp8": ({"type": "float", "strategy": "tensor"}, by_token | {"type": "float"}),
        "fp8_blocks": ({"type": "float", "strategy": "block", "block_structure": [16, 64]}, None),
    }
    for name, (weights, inputs) in schemes.items():
        model = torch.nn.Sequential(torch.nn.Linear(COLUMNS, ROWS, False, dtype=torch.bfloat16))
        scheme = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
        apply_quantization_config(model, QuantizationConfig(config_groups={"group_0": scheme}))
        layer = model[0].requires_grad_(False)
        down, across = layer.weight_scale.shape if layer.weight_scale.dim() == 2 else (1, 1)
        blocks = layer.weight.view(down, ROWS // down, across, -1)
        ranges = (blocks.amin((1, 3)), blocks.amax((1, 3)))
        scale, zero = calculate_qparams(*ranges, layer.quantization_scheme.weights)
        layer.weight_scale.copy_(scale.view_as(layer.weight_scale))
        if hasattr(layer, "weight_zero_point"):
            layer.weight_zero_point.copy_(zero.view_as(layer.weight_zero_point))
        compressor = ModelCompressor.from_pretrained_model(model)
        compressor.compress_model(model)
        tensors = {key: tensor.clone() for key, tensor in layer.state_dict().items()}
        with tempfile.TemporaryDirectory() as folder:
            compressor.update_config(folder)
            config = json.loads(Path(folder, "config.json").read_text())["quantization_config"]
        compressor.decompress_model(model)
        save(f"compressed_tensors_{name}", "compressed-tensors", config, tensors, layer.weight)


def fp8():
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    for scale_fmt in ("float", "ue8m0"):
        config = FineGrainedFP8Config(weight_block_size=(16, 64), scale_fmt=scale_fmt)
        quantizer = types.SimpleNamespace(quantization_config=config)
        weight = torch.randn(ROWS, COLUMNS) * torch.linspace(1, 9, ROWS)[:, None]
        tensors = Fp8Quantize(quantizer).convert({"layer.weight": weight})
        tensors = {key.removeprefix("layer."): tensor for key, tensor in tensors.items()}
        expected = Fp8Dequantize(quantizer)._dequantize_one(*tensors.values()).bfloat16()
        save(f"fp8_{scale_fmt}", "transformers", config.to_dict(), tensors, expected)


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
