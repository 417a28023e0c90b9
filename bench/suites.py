"""The named suites, with the ratios that each aims for on an H100."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from bench import call_lists
from bench.draws import Draws
from bench.measurements import accuracy, compiled, encoders, experts, fp8_accuracy, fused, models
from bench.measurements.expert_layers import LAYERS, ExpertLayer
from bench.measurements.fp8_layers import measure_fp8_layer
from bench.measurements.fp8_loss import track_fp8_loss
from bench.measurements.grouped import measure_grouped
from bench.measurements.many_shapes import measure_many_shapes
from bench.measurements.overridden import measure_call
from bench.measurements.packed import measure_packed
from bench.measurements.products import measure_host_time, measure_product
from bench.measurements.programs import (
    CrossEntropy,
    ExpertTraining,
    Fp8Training,
    Int4Decoding,
    TrainingWithLogits,
    Workload,
)
from bench.measurements.scaled import measure_scaled, measure_sums
from bench.measurements.settings import Measure, Settings
from bench.measurements.workloads import Decoding, Training
from bench.method.card import Card
from bench.report.results import COMPILING, PEAK
from bench.scalings import scaled_calls
from bench.shapes import Shape, shape_class, sweep

SWEEP_SHARE_OF_BUDGET = 1 / 6
COMPILED_SHARE_OF_BUDGET = 10  # The gains are a few percent, and timing is cheap beside compiling
PACKED_SHARE_OF_BUDGET = 1 / 3  # Its suites have every projection of five models
LAYER_SHARE_OF_BUDGET = 2  # It has three or four candidates


@dataclass(frozen=True)
class Suite:
    rows: list[tuple[str, Measure]]
    geomean_target: float | None = None
    worst_target: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    share_of_budget: float = 1
    share_target: float | None = None  # Of the rows, those that tie or win
    error_limit: float | None = None  # As a multiple of cuBLAS's error
    counts_handed_over: bool = False  # Whether it judges what a user sees, and not a kernel
    cost_limits: dict[str, float] = field(default_factory=dict)  # Figures, over the main peer's
    prepare: Callable[[list[str], Card, Settings], None] | None = None  # Gets the rows' labels


def each(measure: Callable[..., Any], subjects: Iterable[object]) -> list[tuple[str, Measure]]:
    return [(str(subject), partial(measure, subject)) for subject in subjects]


def products(shapes: str | Iterable[Shape], *targets: float, **options: Any) -> Suite:
    listed = shape_class(shapes) if isinstance(shapes, str) else shapes
    geomean, worst = (*targets, None, None)[:2]
    return Suite(each(measure_product, listed), geomean, worst, options)


def varied(name: str, **changes: Any) -> list[Shape]:
    return list(dict.fromkeys(replace(shape, **changes) for shape in shape_class(name)))


def cube(dtype: str, layout: str) -> list[Shape]:
    return [Shape(dtype, layout, 1, 4096, 4096, 4096)]


def half_precision_suites() -> dict[str, Suite]:
    return {
        "dense": products("dense", 1.02, 0.95),
        "mid": products("mid", 1.05, 0.90),
        "decode": products("decode", 1.12, 0.97),
        "decode-nn": products(varied("decode", layout="NN"), 1.12, 0.97),
        "odd": products("odd", 3.2, 2.0),
        "batched": products("batched", 1.4, 0.95),
        "tiny": products("tiny", 20, 10),
        "matvec": products("matvec"),
    }


def forced_suites() -> dict[str, Suite]:
    return {
        "dense-wmma": products(varied("dense", dtype="float16"), 0.60, kernel="wmma"),
        "dense-invariant": products("dense", 1.0, 0.8, batch_invariant=True),
        "decode-invariant": products("decode", 1.0, 0.8, batch_invariant=True),
    }


def wide_suites() -> dict[str, Suite]:
    large = [shape for shape in shape_class("fp32") if min(shape.m, shape.n, shape.k) >= 3072]
    return {
        "fp32": products("fp32", 0.97, 0.90, kernel="tiled"),
        "fp32_small": products("fp32_small", 1.10, 0.90),
        "bf16x6": products(large, 2.0, 1.7, precision="bf16x6"),
        "fp16x3": products(large, 3.5, 2.8, precision="fp16x3"),
        "float64": products("float64"),
        "float64-tiled": products("float64", kernel="tiled"),
        "int8-nt": products(cube("int8", "NT"), 1.25),
        "int8-nn": products(cube("int8", "NN"), 6),
        "int32": products(cube("int32", "NN"), 4),
    }


def fused_suites() -> dict[str, Suite]:
    def suite(
        measure: Callable[..., Any], layer: fused.Layer, target: float | None = None
    ) -> Suite:
        return Suite(each(partial(measure, layer), shape_class("fused")), target)

    return {
        "gelu": suite(fused.measure_inference, fused.gelu("gelu"), 1.4),
        "gelu_tanh": suite(fused.measure_inference, fused.gelu("gelu_tanh"), 1.4),
        "swiglu": suite(fused.measure_inference, fused.swiglu(), 1.4),
        "gelu-training": suite(fused.measure_training, fused.gelu("gelu")),
        "swiglu-training": suite(fused.measure_training, fused.swiglu()),
    }


def model_suites() -> dict[str, Suite]:
    gpt2 = Training("gpt2", 16, 1024, autocast=True)
    gpt2_fp32 = Training("gpt2", 8, 1024)
    llama = Training("llama", 2, 2048, torch.bfloat16)
    decode = [Decoding(1), Decoding(16)]
    fp16x3 = {"precision": "fp16x3"}
    short = [replace(workload, batch=4, length=256) for workload in (gpt2, gpt2_fp32)]
    return {
        "gpt2": Suite(each(models.measure_training, [gpt2]), 1.35),
        "gpt2-fp16x3": Suite(each(models.measure_training, [gpt2_fp32]), 2.0, options=fp16x3),
        "llama": Suite(each(models.measure_training, [llama]), 1.0),
        "llama-decode": Suite(each(models.measure_decoding, decode), 1.05, 1.05),
        "loss": Suite(each(models.track_loss, short), options=fp16x3),
        "no-cublas": Suite(
            each(models.find_cublas_products, [gpt2, gpt2_fp32, llama, *decode]), options=fp16x3
        ),
    }


def other_suites(seed: int) -> dict[str, Suite]:
    small = Shape("bfloat16", "NN", 1, 64, 64, 64)
    host: list[tuple[str, Measure]] = [
        (f"{form} {shape}", partial(measure_host_time, form, shape))
        for form in ("operator", "function", "override")
        for shape in (small, replace(small, dtype="float32"))
    ]
    errors: list[tuple[str, Measure]] = [
        (f"{data} K={k}", partial(accuracy.measure_errors, data, k))
        for data in accuracy.DATA
        for k in accuracy.DEPTHS
    ]
    return {
        "host": Suite(host, 1.0),
        "sweep": Suite(
            each(measure_product, sweep(seed)), None, 0.7, share_of_budget=SWEEP_SHARE_OF_BUDGET
        ),
        "accuracy": Suite(errors),
    }


def call_suites(seed: int) -> dict[str, Suite]:
    def suite(calls: Callable[[int], Iterable[object]], *targets: Any, **others: Any) -> Suite:
        return Suite(each(measure_call, calls(seed)), *targets, **others)

    def sweep_of(dtype: str, precision: str | None = None) -> Suite:
        return Suite(
            each(measure_call, call_lists.sweep_calls(seed, dtype, precision)),
            worst_target=0.8,
            share_target=0.95,
            share_of_budget=SWEEP_SHARE_OF_BUDGET,
            counts_handed_over=True,
        )

    def encoders_with(tf32: bool, target: float) -> Suite:
        workloads = [encoders.BertInference(64, 256), encoders.VitTraining(64)]
        return Suite(each(partial(encoders.measure_encoder, tf32), workloads), target, target)

    return {
        "layers-bf16": suite(call_lists.bf16_layers, 1.08, 0.95),
        "epilogues": suite(call_lists.bf16_epilogues, 1.05, 0.95),
        "layers-fp32": suite(call_lists.float32_layers, 1.03, 0.95, options={"kernel": "tiled"}),
        "layers-tf32": suite(
            call_lists.tf32_layers, 1.25, 0.95, error_limit=accuracy.TF32_ERROR_LIMIT
        ),
        "thin": suite(call_lists.thin_products, 1.15, 0.90),
        "repair": suite(call_lists.positive_matrices, 1.2, 0.65),
        "complex-fp16x3": suite(call_lists.complex_fp16x3, 3.0, 2.5),
        "complex-tiny": suite(call_lists.tiny_complex, 15, 8),
        "host-shapes": Suite(each(measure_many_shapes, call_lists.many_shapes(seed)), 1.2),
        "sweep-bf16": sweep_of("bfloat16"),
        "sweep-fp32": sweep_of("float32"),
        "sweep-tf32": sweep_of("float32", "tf32"),
        "sweep-fp64": sweep_of("float64"),
        "sweep-complex64": sweep_of("complex64"),
        "encoders-fp32": encoders_with(tf32=False, target=1.0),
        "encoders-tf32": encoders_with(tf32=True, target=1.1),
    }


def compiled_suites(seed: int) -> dict[str, Suite]:
    def suite(workloads: list[Workload], *targets: float, **others: Any) -> Suite:
        geomean, worst = targets or (None, None)
        return Suite(
            each(compiled.measure_compiled, workloads),
            geomean,
            worst,
            share_of_budget=COMPILED_SHARE_OF_BUDGET,
            prepare=partial(compiled.compile_cold, workloads),
            **others,
        )

    bf16 = torch.bfloat16
    small = [Training("gpt2", 16, 1024, autocast=True), Training("qwen3-1024", 4, 2048, bf16)]
    six: list[Workload] = [
        *small,
        Training("qwen3-4096", 2, 2048, bf16),
        encoders.VitTraining(128, autocast=True),
        encoders.BertInference(128, 256, half=True),
        Decoding(8, architecture="qwen3-2560"),
    ]
    others: list[Workload] = [
        TrainingWithLogits("gpt2", 16, 1024, autocast=True),
        Training("llama-2048", 3, 1500, bf16),
        Training("gemma2-2304", 2, 2048, bf16),
        Training("neox-1024", 4, 2048, autocast=True),
    ]
    heads = [(16384, 768, 50257), (8192, 1024, 151936), *Draws("heads", seed, "bfloat16").heads(6)]
    return {
        "compiled-models": suite(six, 1.12, 1.03, cost_limits={PEAK: 1, COMPILING: 1.2}),
        "compiled-others": suite(others),
        "cross-entropy": suite([CrossEntropy(*h) for h in heads], 1.3, 1.08, cost_limits={PEAK: 1}),
        "compiled-loss": Suite(
            each(compiled.track_compiled_loss, small),
            prepare=partial(compiled.compile_missing, small),
        ),
    }


def mixture_suites(seed: int) -> dict[str, Suite]:
    def layers(use: str, tokens: dict[str, list[int]], geomean: float, worst: float) -> Suite:
        workloads = [ExpertLayer(model, use, n, seed) for model in LAYERS for n in tokens[model]]
        return Suite(
            each(experts.measure_layer, workloads),
            geomean,
            worst,
            share_of_budget=LAYER_SHARE_OF_BUDGET,
            cost_limits={} if use == "decode" else {PEAK: 1},
            prepare=partial(experts.compile_layers, workloads),
        )

    draws = Draws("tokens", seed, "bfloat16")
    many = {model: [4096, draws.size(4096, 16383) | 1, 16384] for model in LAYERS}
    few = {model: [1, 2, 4, 8, 16] for model in LAYERS}
    model = ExpertTraining("qwen3-moe", 4, 2048, torch.bfloat16)
    return {
        "grouped": Suite(each(measure_grouped, call_lists.bf16_groups(seed)), 1.12, 0.98),
        "grouped-others": Suite(each(measure_grouped, call_lists.other_groups(seed))),
        "experts": layers("forward", many, 1.3, 1.15),
        "experts-training": layers("training", many, 1.3, 1.15),
        "experts-decode": layers("decode", few, 1.35, 1.1),
        "experts-model": Suite(
            [
                *each(compiled.measure_compiled, [model]),
                (f"{model} eager", partial(experts.measure_eager_model, model)),
            ],
            share_of_budget=COMPILED_SHARE_OF_BUDGET,
            cost_limits={PEAK: 1},
            prepare=partial(compiled.compile_cold, [model]),
        ),
    }


def fp8_suites(seed: int) -> dict[str, Suite]:
    def layers(subjects: Iterable[object], geomean: float, worst: float) -> Suite:
        rows = each(measure_fp8_layer, subjects)
        return Suite(rows, geomean, worst, fp8, counts_handed_over=True)

    fp8 = {"precision": "fp8"}
    model = Fp8Training("qwen3-4096", 2, 2048, torch.bfloat16)
    small = Fp8Training("qwen3-small", 16, 256, autocast=True)
    errors: list[tuple[str, Measure]] = [
        (f"{data} {result}", partial(fp8_accuracy.measure_layer_errors, data, result))
        for data in fp8_accuracy.DATA
        for result in fp8_accuracy.SUMMED
    ]
    sums: list[tuple[str, Measure]] = [
        (f"{data} {call}", partial(measure_sums, data, call))
        for data in ("normal", "positive")
        for call in scaled_calls(
            ("tensor", "block"), [(2048, 2048, k) for k in (1024, 4096, 16384)]
        )
    ]
    return {
        "fp8": Suite(each(measure_scaled, call_lists.large_fp8(seed)), 1.05, 0.97),
        "fp8-other": Suite(each(measure_scaled, call_lists.other_fp8(seed))),
        "fp8-decode": Suite(each(measure_scaled, call_lists.decoding_fp8(seed)), 1.25, 1.0),
        "fp8-layers": layers(call_lists.wide_layers(seed), 1.35, 1.2),
        "fp8-small-layers": layers(call_lists.smaller_layers(seed), 1.0, 0.95),
        "fp8-training": Suite(
            each(compiled.measure_compiled, [model]),
            1.2,
            options=fp8,
            share_of_budget=COMPILED_SHARE_OF_BUDGET,
            prepare=partial(compiled.compile_cold, [model]),
        ),
        "fp8-accuracy": Suite(errors, options=fp8_accuracy.FORCED_FP8),
        "fp8-sums": Suite(sums),
        "fp8-loss": Suite(each(track_fp8_loss, [small]), options=fp8_accuracy.FORCED_FP8),
    }


def packed_suites(seed: int) -> dict[str, Suite]:
    def suite(calls: Callable[[int], Iterable[object]], geomean: float, worst: float) -> Suite:
        rows = each(measure_packed, calls(seed))
        return Suite(rows, geomean, worst, share_of_budget=PACKED_SHARE_OF_BUDGET)

    steps = [Int4Decoding(batch, architecture="llama-8") for batch in (1, 16)]
    return {
        "int4-decode": suite(call_lists.int4_decode, 2.8, 2.3),
        "int4-batch": suite(call_lists.int4_batch, 1.6, 1.1),
        "int4-prefill": suite(call_lists.int4_prefill, 0.9, 0.75),
        "8-bit-decode": suite(call_lists.eight_bit_decode, 1.75, 1.5),
        "int4-llama": Suite(
            each(compiled.measure_compiled, steps),
            1.7,
            prepare=partial(compiled.compile_cold, steps),
        ),
    }


def suite_groups(seed: int) -> dict[str, dict[str, Suite]]:
    return {
        "half": half_precision_suites(),
        "forced": forced_suites(),
        "wide": wide_suites(),
        "fused": fused_suites(),
        "other": other_suites(seed),
        "models": model_suites(),
        "calls": call_suites(seed),
        "compiled": compiled_suites(seed),
        "moe": mixture_suites(seed),
        "float8": fp8_suites(seed),
        "packed": packed_suites(seed),
    }


def select(names: Iterable[str], seed: int) -> dict[str, Suite]:
    """The suites that `names` stand for. Raises KeyError on an unknown name."""
    groups = suite_groups(seed)
    everything = {name: suite for group in groups.values() for name, suite in group.items()}
    choices = {**{name: {name: suite} for name, suite in everything.items()}, **groups}
    choices["all"] = everything
    return {name: suite for wanted in names for name, suite in choices[wanted].items()}
