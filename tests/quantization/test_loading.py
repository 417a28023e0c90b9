"""`load_quantized` on checkpoints that each library packed, and on seeded ones of every kind."""

import json
import random
from functools import partial
from pathlib import Path

import pytest
import torch

import torch_tcmm as tcmm
from tests.quantization import checkpoints as write
from tests.quantization.checkpoints import build, logits, plant, safetensors, save, tensors_of
from tests.quantization.support import FORMATS, HALVES, assert_near, quantized_names
from tests.support.mutations import mutations
from torch_tcmm.quantization import layer as layer_module

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("*.safetensors"))
DOWN = "model.layers.0.mlp.down_proj"
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}
FP8 = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
INT4 = {"num_bits": 4, "strategy": "group", "group_size": 32, "symmetric": False}
COMPRESSED = write.compressed_config(INT4)


def assert_loads_as(model, stock, names):
    assert quantized_names(model) == set(names)
    for name in names:
        layer = stock.get_submodule(name)
        weight = layer.weight if isinstance(layer, torch.nn.Linear) else layer.weight.T
        assert torch.equal(model.get_submodule(name).dequantize().cpu(), weight)
    assert_near(logits(model), logits(stock.to(model.device)))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_what_each_library_packed(path, tmp_path, device):
    with safetensors.safe_open(path, "pt") as file:
        config = json.loads(file.metadata()["quantization_config"])
    packed = safetensors.load_file(path)
    expected = packed.pop("expected")
    stock = build(dtype=expected.dtype)
    tensors = tensors_of(stock) | {f"{DOWN}.{key}": tensor for key, tensor in packed.items()}
    if "weight" not in packed:
        del tensors[f"{DOWN}.weight"]
    model = tcmm.load_quantized(save(tmp_path, stock, tensors, config), device_map=device)
    layer = model.get_submodule(DOWN)
    assert layer.bias is None
    tolerance = 2**-7 if path.stem == "fp8_float" else 0  # Its float32 scales are rounded.
    torch.testing.assert_close(layer.dequantize().cpu(), expected, rtol=tolerance, atol=0)


def draw_gptq(format, group_size):
    v2, reordered = random.random() < 0.5, random.random() < 0.5
    config = GPTQ | {"bits": int(format[3:]), "group_size": group_size or -1, "desc_act": reordered}
    config[random.choice(["format", "checkpoint_format"])] = "gptq_v2" if v2 else "gptq"
    writer = partial(write.gptq, v2=v2, g_idx=reordered or random.random() < 0.5)
    return config, (writer, format, group_size), {"reordered": reordered}


def draw_awq(_format, group_size):
    return AWQ | {"group_size": group_size or -1}, (write.awq, "int4", group_size), {}


def draw_fp8(_format, _group_size):
    return FP8, (write.fp8, "fp8", 128), {}


def draw_compressed(format, group_size):
    format = random.choice([format, format, "fp8"])
    symmetric = format == "fp8" or random.random() < 0.5
    reordered = format != "fp8" and random.random() < 0.5
    scheme = {"type": "float"} if format == "fp8" else {"num_bits": int(format[3:])}
    scheme |= {"strategy": "group" if group_size else "channel", "group_size": group_size}
    scheme |= {"symmetric": symmetric, "actorder": "group" if reordered else None}
    writer = partial(write.compressed_tensors, symmetric=symmetric, g_idx=reordered)
    options = {"symmetric": symmetric, "reordered": reordered}
    return write.compressed_config(scheme), (writer, format, group_size), options


@pytest.mark.parametrize("draw", [draw_gptq, draw_awq, draw_fp8, draw_compressed])
@pytest.mark.parametrize("seed", range(8))
def test_seeded_checkpoints(draw, seed, tmp_path, device, monkeypatch):
    random.seed(seed)
    dtype, is_tied = random.choice(HALVES), random.random() < 0.5
    sizes = {"hidden_size": random.choice([32, 136]), "intermediate_size": random.choice([72, 328])}
    stock = build("qwen2", dtype, tie_word_embeddings=is_tied, **sizes)
    stock.model.layers[0].self_attn.q_proj.bias.data.normal_()
    config, packing, options = draw(FORMATS[seed % 2], random.choice([32, 64, 128, 256, None]))
    others = [name for name, _ in stock.named_modules() if name.endswith("_proj") and name != DOWN]
    names = [DOWN, *random.sample(others, 4), *([] if is_tied or seed % 3 else ["lm_head"])]
    tensors = tensors_of(stock)
    for name in names:
        plant(stock, tensors, name, *packing, **options)
    with monkeypatch.context() as patch:
        patch.delattr(layer_module, "dequantize")  # Loading expands nothing.
        folder = save(tmp_path, stock, tensors, config, random.choice([1, 3]))
        model = tcmm.load_quantized(folder, device_map=device)
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == is_tied
    assert_loads_as(model, stock, names)


@pytest.mark.parametrize(
    ("config", "packing"),
    [
        (GPTQ, (partial(write.gptq, g_idx=False), "int4", 32)),
        (AWQ, (write.awq, "int4", 32)),
        (FP8, (write.fp8, "fp8", 128)),
        (COMPRESSED, (write.compressed_tensors, "int4", 32)),
    ],
    ids=["gptq", "awq", "fp8", "compressed-tensors"],
)
def test_a_changed_configuration_gives_the_same_weight_or_is_refused(config, packing, tmp_path):
    stock = build(intermediate_size=256)
    tensors, refusals = tensors_of(stock), []
    plant(stock, tensors, DOWN, *packing)
    for mutated, change in mutations(config, 100):
        try:
            model = tcmm.load_quantized(save(tmp_path, stock, tensors, mutated))
        except ValueError as refusal:
            refusals.append(str(refusal))
        else:
            weight = model.get_submodule(DOWN).dequantize()
            assert torch.equal(weight, stock.get_submodule(DOWN).weight), change
    assert refusals
    assert [text for text in refusals if not text.startswith("tcmm: ")] == []


@pytest.mark.parametrize("method", ["gptq", "compressed-tensors"])
def test_layers_of_several_widths(method, tmp_path):
    stock, up = build(), DOWN.replace("down", "up")
    tensors, writer = (
        tensors_of(stock),
        write.gptq if method == "gptq" else write.compressed_tensors,
    )
    plant(stock, tensors, DOWN, writer, "int8", 64)
    plant(stock, tensors, up, writer, "int4", 32)
    both = write.compressed_config(INT4, INT4 | {"num_bits": 8, "group_size": 64})
    folder = save(tmp_path, stock, tensors, GPTQ if method == "gptq" else both)
    assert_loads_as(tcmm.load_quantized(folder), stock, [DOWN, up])


def test_conv1d_under_other_names_with_from_pretraineds_arguments(tmp_path):
    stock, name = build("gpt2"), "transformer.h.0.mlp.c_proj"
    tensors = {key: tensor.half() for key, tensor in tensors_of(stock).items()}
    plant(stock, tensors, name, write.gptq, "int4", 32)
    tensors = {key.removeprefix("transformer."): tensor for key, tensor in tensors.items()}
    (tmp_path / "inner").mkdir()
    save(tmp_path / "inner", build("gpt2", torch.float16), tensors, GPTQ)
    model, report = tcmm.load_quantized(
        tmp_path,
        subfolder="inner",
        dtype=torch.bfloat16,
        attn_implementation="eager",
        use_cache=False,
        output_loading_info=True,
    )
    assert (model.config.use_cache, model.config._attn_implementation) == (False, "eager")
    assert not report["unexpected_keys"]
    assert_loads_as(model, stock, [name])


@pytest.mark.parametrize("format", FORMATS)
def test_save_pretrained_after_quantize_and_after_loading(format, tmp_path, device):
    skip, size = (() if format == "int8" else None), (None if format == "fp8" else 32)
    first = build(tie_word_embeddings=True).to(device)
    tcmm.quantize(first, format, group_size=size, skip=skip)
    model = first
    for folder in (tmp_path / "once", tmp_path / "twice"):
        model.save_pretrained(folder)
        model = tcmm.load_quantized(folder, device_map=device)
        assert quantized_names(model) == quantized_names(first)
        assert torch.equal(logits(model), logits(first))


def test_a_reordered_model_is_saved_generates_and_trains(tmp_path, device):
    peft = pytest.importorskip("peft")
    stock = build()
    plant(stock, tensors := tensors_of(stock), DOWN, write.gptq, "int4", 32, reordered=True)
    tcmm.load_quantized(save(tmp_path, stock, tensors, GPTQ)).save_pretrained(tmp_path / "again")
    model = tcmm.load_quantized(tmp_path / "again").to(device)
    assert_loads_as(model, stock, [DOWN])
    tokens = torch.arange(1, 5, device=device)[None]
    assert model.generate(tokens, min_new_tokens=2, max_new_tokens=2).shape == (1, 6)
    model = peft.prepare_model_for_kbit_training(model)  # It casts the other layers to float32.
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["up_proj", "down_proj"]))
    model(tokens, labels=tokens).loss.backward()
    assert all(p.grad.any() for name, p in model.named_parameters() if "lora_B" in name)


@pytest.mark.parametrize(
    "config, message",
    [
        ({"quant_method": "bitsandbytes"}, "quant_method is 'bitsandbytes'"),
        (GPTQ | {"bits": 3}, "bits is 3, and must be 4 or 8"),
        (GPTQ | {"checkpoint_format": "marlin"}, "checkpoint_format is 'marlin'"),
        (GPTQ | {"rotation": "hadamard"}, "rotation is 'hadamard'"),
        (AWQ | {"version": "gemv"}, "version is 'gemv'"),
        (AWQ | {"bits": 8}, "bits is 8"),
        (FP8 | {"fmt": "e5m2"}, "fmt is 'e5m2'"),
        (COMPRESSED | {"format": "nvfp4-pack-quantized"}, "format is 'nvfp4-pack-quantized'"),
        (COMPRESSED | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24-bitmask"),
        (COMPRESSED | {"transform_config": {"config_groups": {"u": {}}}}, "transform_config"),
        (write.compressed_config(INT4 | {"num_bits": 2}), "num_bits is 2"),
        (write.compressed_config({"type": "float", "num_bits": 4}), "num_bits is 4"),
    ],
)
def test_a_configuration_is_refused_before_the_weights_are_sought(config, message, tmp_path):
    whole = {"model_type": "llama", "quantization_config": config}
    (tmp_path / "config.json").write_text(json.dumps(whole))
    with pytest.raises(ValueError, match=message):
        tcmm.load_quantized(tmp_path)


@pytest.mark.parametrize(
    "config, writer, format, needed",
    [
        (GPTQ | {"desc_act": True}, write.gptq, "int4", "qweight qzeros scales g_idx"),
        (AWQ, write.awq, "int4", "qweight qzeros scales"),
        (FP8, write.fp8, "fp8", "weight weight_scale_inv"),
        (
            COMPRESSED,
            write.compressed_tensors,
            "int4",
            "weight_packed weight_scale weight_zero_point",
        ),
    ],
)
def test_a_missing_or_short_tensor_is_named(config, writer, format, needed, tmp_path):
    stock = build(intermediate_size=256)
    plant(stock, tensors := tensors_of(stock), DOWN, writer, format, 128 if config is FP8 else 32)
    for key in (f"{DOWN}.{name}" for name in needed.split()):
        rest = {other: tensor for other, tensor in tensors.items() if other != key}
        with pytest.raises(ValueError, match=f"{key} is missing"):
            tcmm.load_quantized(save(tmp_path, stock, rest, config))
        short = rest | {key: tensors[key][..., :-1]}
        with pytest.raises(ValueError, match=rf"{key} is \[.*must be"):
            tcmm.load_quantized(save(tmp_path, stock, short, config))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"model.norm.weight": None}, "lacks model.norm.weight"),
        ({f"{DOWN}.qweight": torch.zeros(12, 32, dtype=torch.int32)}, "qweight has 3 bits"),
        ({f"{DOWN}.g_idx": torch.arange(128) // 48}, "a group of 48"),
        ({f"{DOWN}.g_idx": torch.arange(128)}, "g_idx names a group outside"),
        ({f"{DOWN}.scales": torch.full((4, 32), torch.inf)}, "scale that is not finite"),
        ({f"{DOWN}.had_K": torch.ones(1)}, "had_K is not a tensor of this method"),
        ({"model.embed_tokens.qweight": torch.ones(1)}, "embed_tokens.qweight belongs to no"),
    ],
)
def test_other_flaws_are_named(change, message, tmp_path):
    stock = build()
    plant(stock, tensors := tensors_of(stock), DOWN, write.gptq, "int4", 32)
    tensors = {key: tensor for key, tensor in (tensors | change).items() if tensor is not None}
    with pytest.raises(ValueError, match=message):
        tcmm.load_quantized(save(tmp_path, stock, tensors, GPTQ))


def test_experts_offloading_and_plain_checkpoints_are_refused(tmp_path):
    stock, expert = build("mixtral", num_local_experts=2), "block_sparse_moe.experts.0.w1.weight"
    codes = {f"model.layers.0.{expert}": torch.zeros(128, 32, dtype=torch.float8_e4m3fn)}
    with pytest.raises(ValueError, match=f"{expert} belongs to no linear layer"):
        tcmm.load_quantized(save(tmp_path, stock, codes, FP8))
    with pytest.raises(ValueError, match="cannot be offloaded"):
        tcmm.load_quantized(tmp_path, device_map={"model": "cpu", "lm_head": "disk"})
    with pytest.raises(ValueError, match="no quantization_config"):
        tcmm.load_quantized(save(tmp_path, stock, tensors_of(stock), None))
