"""The schemas and signatures that saved models and users' code rely on.

An argument with a default may be appended to a line. Nothing else in one may change.
"""

import inspect
import operator

import torch

import torch_tcmm as tcmm
from torch_tcmm.plans import configurations

OPTIONS = "str? precision=None, str? kernel=None, bool? batch_invariant=None"
PRIVATE_OPTIONS = "str? precision=None, str? kernel_name=None, bool? batch_invariant=None"
SCALARS = "Scalar beta=1, Scalar alpha=1"
DTYPE = "ScalarType? out_dtype=None"
LOSS_INPUTS = "Tensor x, Tensor weight, Tensor target, Tensor? bias=None"
GROUPED_INPUTS = "Tensor a, Tensor b, Tensor offs, Tensor? bias=None"
SCALED_INPUTS = "Tensor a, Tensor b, Tensor scale_a, Tensor scale_b, Tensor? bias=None"
LOSS_TERMS = "int ignore_index=-100, float label_smoothing=0., float? softcap=None"

SCHEMAS = {
    f"matmul(Tensor a, Tensor b, *, {DTYPE}, {OPTIONS}) -> Tensor",
    f"matmul.out(Tensor a, Tensor b, *, {OPTIONS}, Tensor(a!) out) -> Tensor(a!)",
    f"addmm(Tensor c, Tensor a, Tensor b, *, {SCALARS}, {DTYPE}, {OPTIONS}) -> Tensor",
    f"addmm_(Tensor(a!) c, Tensor a, Tensor b, *, {SCALARS}, {OPTIONS}) -> Tensor(a!)",
    "linear(Tensor x, Tensor weight, Tensor? bias=None, Tensor? residual=None, *, "
    f"str? activation=None, {DTYPE}, {OPTIONS}) -> Tensor",
    "gated_linear(Tensor x, Tensor gate_weight, Tensor up_weight, *, "
    f'str activation="silu", {DTYPE}, {OPTIONS}) -> Tensor',
    f'linear_cross_entropy({LOSS_INPUTS}, *, str reduction="mean", {LOSS_TERMS}, {OPTIONS}) '
    "-> Tensor",
    f"grouped_mm({GROUPED_INPUTS}, *, {DTYPE}, {OPTIONS}) -> Tensor",
    "experts(Tensor x, Tensor gate_up_weight, Tensor down_weight, Tensor index, Tensor weight, *, "
    f'str activation="silu", {OPTIONS}) -> Tensor',
    f"scaled_mm({SCALED_INPUTS}, *, {DTYPE}, bool fast_accumulate=False, {OPTIONS}) -> Tensor",
    "_product(Tensor a, Tensor b, Tensor? c=None, *, "
    f"{SCALARS}, bool? wide=None, {PRIVATE_OPTIONS}) -> Tensor",
    f"_product_into(Tensor(a!) c, Tensor a, Tensor b, *, {SCALARS}, {PRIVATE_OPTIONS}) -> ()",
    "_fused(Tensor a, Tensor b, Tensor? up=None, Tensor? bias=None, Tensor? residual=None, *, "
    f"str? activation=None, bool keep=False, bool? wide=None, {PRIVATE_OPTIONS}) "
    "-> (Tensor, Tensor, Tensor)",
    f"_cross_entropy({LOSS_INPUTS}, *, bool summed=False, bool keep_slopes=False, "
    f"bool keep_logits=False, {LOSS_TERMS}, {PRIVATE_OPTIONS}) -> (Tensor, Tensor, Tensor)",
    f"_cross_entropy_gradients({LOSS_INPUTS}, Tensor? ratios=None, *, bool[3] wanted, "
    f"{LOSS_TERMS}, {PRIVATE_OPTIONS}) -> (Tensor, Tensor, Tensor, Tensor)",
    f"_grouped_product({GROUPED_INPUTS}, *, bool? wide=None, {PRIVATE_OPTIONS}) -> Tensor",
    f'_scaled_product({SCALED_INPUTS}, *, str dtype="bfloat16", bool fast_accumulate=False, '
    f"{PRIVATE_OPTIONS}) -> Tensor",
    "_packed_product(Tensor x, Tensor codes, Tensor scales, Tensor? bias=None, *, str format, "
    "int out_features, int in_features, int? group_size, int layout, str? activation=None, "
    f"bool transposed=False, {PRIVATE_OPTIONS}) -> Tensor",
    "_route(Tensor index, SymInt experts) -> (Tensor, Tensor)",
    "_spread_rows(Tensor x, Tensor rows, Tensor? weight=None) -> Tensor",
    "_sum_rows(Tensor y, Tensor rows, Tensor? weight=None) -> Tensor",
    "_experts(Tensor x, Tensor gate_up_weight, Tensor down_weight, Tensor index, Tensor weight, "
    f"*, str activation, {PRIVATE_OPTIONS}) -> Tensor",
    "_expert_gate(Tensor x, Tensor gate_up_weight, Tensor offs, Tensor rows, *, str activation, "
    f"bool keep=False, {PRIVATE_OPTIONS}) -> (Tensor, Tensor)",
    "_expert_slopes(Tensor product, Tensor preactivation, Tensor rows, Tensor weight, *, "
    "str activation) -> (Tensor, Tensor, Tensor)",
    "_slope_product(Tensor a, Tensor b, Tensor preactivation, Tensor? up_product=None, *, "
    f"str activation, bool sums=False, {PRIVATE_OPTIONS}) -> (Tensor, Tensor, Tensor)",
    f"_fuses_slope(Tensor a, Tensor b, *, bool gated, {PRIVATE_OPTIONS}, "
    "str? gpu=None, int device=-1) -> bool",
    "_joined_packed_product(Tensor x, Tensor[] codes, Tensor[] scales, Tensor? bias=None, *, "
    "str format, int[] out_features, int in_features, int? group_size, int layout, "
    f"{PRIVATE_OPTIONS}) -> Tensor",
    f"_joined_product(Tensor a, Tensor[] weights, Tensor? bias=None, *, {PRIVATE_OPTIONS}) "
    "-> Tensor",
    "_sibling_products(Tensor[] a, Tensor[] b, Tensor?[] bias, Tensor?[] residual, *, "
    f"bool[] wide, {PRIVATE_OPTIONS}) -> Tensor[]",
    f"_saved_by_joining(Tensor a, Tensor[] weights, *, {PRIVATE_OPTIONS}, "
    "str? gpu=None, int device=-1) -> float?",
    "_estimate(Tensor a, Tensor b, Tensor? up=None, Tensor? bias=None, Tensor? residual=None, *, "
    f"str? activation=None, bool keep=False, bool? wide=None, {PRIVATE_OPTIONS}, "
    "str? gpu=None, int device=-1) -> float?",
    "_explain(Tensor a, Tensor b, str? gpu, ScalarType? out_dtype, str? precision, str? kernel, "
    "bool? batch_invariant, Tensor? up=None, Tensor? addend=None, Tensor? residual=None, "
    f"Tensor? out=None, str? activation=None, {SCALARS}) "
    "-> (str, str, str, int[], int[], int, str[], int, str)",
    "_configuration_count() -> int",
    "_configuration(int index) -> (str, str, str, int[], str[])",
    "_begin_override(str? precision, str? kernel, bool? batch_invariant) -> int",
    "_end_override(int ticket) -> ()",
    "_override_is_invariant() -> bool",
    "_begin_recording() -> int",
    "_take_recorded(int ticket) -> Dict(str, int)",
    "_end_recording(int ticket) -> ()",
    "_set_paused(bool overrides, bool recordings) -> (bool, bool)",
    "_read_tuning(str gpu, int capability, int sms, Dict(str, str)[] tasks, "
    "Dict(str, str)[] choices, bool?[] beats_pytorch, bool loads) -> ()",
    "_unload_tunings() -> ()",
    "_begin_trial(Dict(str, str)? task, Dict(str, str)? choice) -> ()",
    "_tried_task() -> (Dict(str, str), Dict(str, str)[], bool)",
    "_end_trial() -> ()",
}

KEYWORDS = "precision=None, kernel=None, batch_invariant=None"
SIGNATURES = {
    "matmul": f"(a, b, *, out_dtype=None, {KEYWORDS}, out=None)",
    "addmm": f"(c, a, b, *, beta=1, alpha=1, out_dtype=None, {KEYWORDS})",
    "addmm_": f"(c, a, b, *, beta=1, alpha=1, {KEYWORDS})",
    "linear": "(x, weight, bias=None, residual=None, *, activation=None, "
    f"out_dtype=None, {KEYWORDS})",
    "gated_linear": "(x, gate_weight, up_weight, *, activation='silu', "
    f"out_dtype=None, {KEYWORDS})",
    "linear_cross_entropy": "(x, weight, target, bias=None, *, reduction='mean', "
    f"ignore_index=-100, label_smoothing=0.0, softcap=None, {KEYWORDS})",
    "grouped_mm": f"(a, b, offs, bias=None, *, out_dtype=None, {KEYWORDS})",
    "experts": f"(x, gate_up_weight, down_weight, index, weight, *, activation='silu', {KEYWORDS})",
    "scaled_mm": "(a, b, scale_a, scale_b, bias=None, *, out_dtype=None, fast_accumulate=False, "
    f"{KEYWORDS})",
    "explain": f"(a, b, *, gpu=None, out_dtype=None, {KEYWORDS}, bias=None, activation=None, "
    "residual=None, up=None, c=None, beta=1, alpha=1, out=None)",
    "Plan": "(kernel, config, precision, shape, tile, split_k, copies, workspace_bytes, reason)",
    "override": f"(*, {KEYWORDS})",
    "enable": f"(*, {KEYWORDS})",
    "disable": "()",
    "record": "()",
    "load_tuning": "(path)",
    "convert": "(model, **options)",
    "revert": "(model)",
    "quantize": "(model, format, *, group_size=128, skip=None, symmetric=False)",
    "load_quantized": "(name_or_path, **kwargs)",
    "nn.Linear": "(in_features, out_features, bias=True, device=None, dtype=None, *, "
    f"activation=None, out_dtype=None, {KEYWORDS})",
    "nn.Linear.forward": "(self, input, residual=None)",
    "nn.GatedLinear": "(in_features, out_features, *, device=None, dtype=None, "
    f"activation='silu', out_dtype=None, {KEYWORDS})",
    "nn.GatedLinear.forward": "(self, input)",
    "nn.QuantizedLinear": "(in_features, out_features, bias=True, device=None, dtype=None, *, "
    "format, group_size=128, activation=None, batch_invariant=None)",
    "nn.QuantizedLinear.from_linear": "(layer, format, group_size=128, *, symmetric=False)",
    "nn.QuantizedLinear.forward": "(self, input, residual=None)",
    "nn.QuantizedLinear.dequantize": "(self)",
}

# Every configuration of a release, which `kernel` may name.
CONFIGURATIONS = {
    "wgmma": "64x32 64x64 64x96 64x128 64x192 128x64 128x96 128x128 128x160 128x192 128x256 "
    "192x64 192x96 192x128 turns_128x128 turns_128x192 gated_128x256 unaligned_64x64 "
    "unaligned_128x64 unaligned_128x128 bf16x6 fp16x3 i32_64x64 i32_128x256 i64 "
    "adding_128x128 tf32_64x32 tf32_64x64 tf32_128x64 tf32_128x128 tf32_128x256 "
    "tf32_192x128 tf32_turns scaled_turns "
    "swapped_256x128 tf32_swapped sloping_128x128 sloping_128x192 exponential "
    "gated_64x64 gated_64x128 gated_turns "
    "grouped_128x256 grouped_turns grouped_swapped grouped_gated "
    "fp8_64x32 fp8_64x64 fp8_128x64 fp8_128x128 fp8_128x160 fp8_activating "
    "fp8_gated fp8_fast packed_16 packed_32 packed_64 packed_96 packed_128 packed_192 packed_256",
    "wmma": "8x128 128x8 32x32 64x64 128x128 128x256 swizzled_128x128 swizzled_128x256 "
    "grouped_64x64 grouped_128x128",
    "tiled": "16x128 32x64 64x64 128x128 256x128 f64 i32 i64 async_32x64 async_128x32 "
    "async_64x64 async_128x64 async_64x128 async_128x96 grouped_32x64 grouped_128x128 "
    "grouped_f64",
    "tiny": "f32 f64 direct_1 direct_4 direct_f64 c64 c128 direct_c64 direct_c128",
    "stream": "dot dot_f64 narrow_1 narrow_4 narrow_8 narrow_1_f64 "
    "narrow_8_f64 outer_16x1 outer_8x4 outer_8x4_f64 mma_32x8 mma_8x32 mma_32x16 "
    "mma_16x32 mma_32x32 mma_half_k16 mma_half_k32",
}


def test_configuration_names():
    released = {
        f"{family}_{name}" for family, names in CONFIGURATIONS.items() for name in names.split()
    }
    current = {config.name for config in configurations() if config.family != "cublas"}
    assert current <= released, "add the new ones to CONFIGURATIONS"
    one = torch.ones(1, 1)
    for name in released:
        assert tcmm.matmul(one, one, kernel=name) == 1
    half = one.half().expand(256, 256)
    for name in released - current:
        assert tcmm.explain(half, half, gpu="H100", kernel=name).kernel == name.partition("_")[0]


def test_schemas():
    registered = (str(schema) for schema in torch._C._jit_get_all_schemas())
    assert {s.removeprefix("tcmm::") for s in registered if s.startswith("tcmm::")} == SCHEMAS


def signature_of(name):
    parameters = inspect.signature(operator.attrgetter(name)(tcmm)).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def test_signatures():
    assert {name: signature_of(name) for name in SIGNATURES} == SIGNATURES
    assert set(tcmm.__all__) == {name.partition(".")[0] for name in SIGNATURES}
