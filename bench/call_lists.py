"""The rows of the `calls`, `moe`, `float8` and `packed` groups: fixed ones, then drawn ones."""

from dataclasses import replace

import torch

from bench.calls import ProductCall, layer
from bench.draws import WEIGHTS, Draws
from bench.measurements.many_shapes import ManyShapes
from bench.method.inputs import MOST_SETS, POSITIVE_DATA, ROTATION_BYTES
from bench.mixtures import RAGGED_AND_CONTIGUOUS, TRAINING, GroupedCall, Groups, grouped_calls
from bench.projections import PROJECTIONS, PackedCall
from bench.scalings import (
    USUAL_SCALINGS,
    ScaledCall,
    TrainedLayer,
    scaled_calls,
    suits_block_scales,
)
from bench.shapes import LAYOUTS, Shape

SWEEP_CALLS = 150
DISTINCT_SHAPES = 1500
EPILOGUES = ("addmm_", "addmm", "residual", "wide")
FINE_GROUPS = Groups(128, 32768, 2048, 768)
LARGE_FP8 = [(8192, 14336, 4096), (4096, 7168, 2048)]
WIDE = 4096  # A layer is wide if it has this many inputs and this many outputs


def fixed(form: str, dtype: str, layout: str, *sizes: int) -> ProductCall:
    """`sizes` are M, N and K, after any batch."""
    return ProductCall(form, Shape(dtype, layout, *(1, *sizes)[-4:]))


def bf16_layers(seed: int) -> list[ProductCall]:
    draws = Draws("layers", seed, "bfloat16")
    return [
        *layer("bfloat16", 8192, 3072, 768),
        *layer("bfloat16", 8192, 768, 768),
        *layer("bfloat16", 4096, 14336, 4096),
        *(fixed("matmul", "bfloat16", "NT", m, 4096, 4096) for m in (136, 200, 256, 320, 384)),
        fixed("matmul", "bfloat16", "NT", 200, 4096, 14336),
        *draws.layers(7),
        *(draws.serving_batch() for _ in range(14)),
    ]


def bf16_epilogues(seed: int) -> list[ProductCall]:
    draws = Draws("epilogues", seed, "bfloat16")
    return [
        *(fixed(form, "bfloat16", "NT", 8192, 4096, 1024) for form in EPILOGUES),
        fixed("addmm_", "bfloat16", "TN", 24, 6744, 80),
        *(draws.rows_by_weight(form, 129, 32768, 256) for form in EPILOGUES * 4),
        # A weight's gradient is often accumulated, or kept in float32.
        *(replace(draws.layers(1)[-1], form=form) for form in ("addmm_", "wide") * 2),
    ]


def float32_layers(seed: int) -> list[ProductCall]:
    return [
        *layer("float32", 8192, 768, 768),
        *layer("float32", 8192, 3072, 768),
        fixed("matmul", "float32", "NT", 16384, 64, 4096),
        *Draws("layers", seed, "float32").layers(7),
    ]


def tf32_layers(seed: int) -> list[ProductCall]:
    return [
        *layer("float32", 8192, 3072, 768, "tf32"),
        *layer("float32", 4096, 4096, 4096, "tf32"),
        *Draws("layers", seed, "float32", "tf32").layers(8),
    ]


def thin_products(seed: int) -> list[ProductCall]:
    return [
        call
        for dtype in ("bfloat16", "float32", "float64")
        for call in (
            fixed("dot", dtype, "NN", 1, 1, 2**24),
            fixed("matvec", dtype, "NN", 16, 1, 10**6),
            fixed("matmul", dtype, "NN", 4096, 64, 1, 64),
            fixed("matmul", dtype, "NN", 262144, 16, 16),
            *Draws("thin", seed, dtype).thin(8),
        )
    ]


def positive_matrices(seed: int) -> list[ProductCall]:
    draws = Draws("positive", seed, "float32")
    return [
        ProductCall("matmul", Shape("float32", "NN", 1, side, side, side), precision, data)
        for precision in ("fp16x3", "bf16x6")
        for data in POSITIVE_DATA
        for side in (4096, draws.size(2048, 4096, 256))
    ]


def complex_fp16x3(seed: int) -> list[ProductCall]:
    draws = Draws("large", seed, "complex64", "fp16x3")
    calls = [draws.call("matmul", "NN", side, side, side) for side in (2048, 4096)]
    for layout in LAYOUTS:
        calls.append(draws.call("matmul", layout, *(draws.size(2048, 3072, 256) for _ in "mnk")))
    return calls


def tiny_complex(seed: int) -> list[ProductCall]:
    draws = Draws("tiny", seed, "complex64")
    calls = [draws.call("matmul", "NN", side, side, side, 10**6) for side in (2, 3, 4)]
    for side in (2, 3, 4):
        batch = draws.size(2**17, 2**20, 1024)
        calls.append(draws.call("matmul", draws.choice(LAYOUTS), side, side, side, batch))
    return calls


def many_shapes(seed: int) -> list[ManyShapes]:
    """The weights are so small that the GPU waits for the host."""
    draws = Draws("host", seed, "bfloat16")
    n, k = draws.choice([(n, k) for n, k in WEIGHTS if n * k <= 512**2])
    every_count = range(1, DISTINCT_SHAPES + 1)
    return [
        ManyShapes("bfloat16", every_count[:1000], 256, 256),
        ManyShapes("bfloat16", every_count, 256, 256),
        ManyShapes("float32", every_count, 64, 64),
        ManyShapes("bfloat16", draws.sample(range(1, 2049), DISTINCT_SHAPES), n, k),
    ]


def sweep_calls(seed: int, dtype: str, precision: str | None = None) -> list[ProductCall]:
    calls = []
    if dtype == "float64":  # No other suite counts what is left to PyTorch, as these may be
        calls += [fixed("linear", dtype, "NT", 8192, 3072, k) for k in (16, 32, 64)]
        calls.append(fixed("broadcast", dtype, "NN", 256, 4, 4, 4))
    return calls + Draws("sweep", seed, dtype, precision).sweep(SWEEP_CALLS - len(calls))


def bf16_groups(seed: int) -> list[GroupedCall]:
    shapes = [
        Groups(8, 16384, 14336, 4096),
        Groups(64, 32768, 2048, 2048),
        FINE_GROUPS,
        Groups(128, 256, 1536, 2048),
        *Draws("groups", seed, "bfloat16").groups(8),
    ]
    return grouped_calls(TRAINING, "bfloat16", shapes)


def other_groups(seed: int) -> list[GroupedCall]:
    calls = []
    for dtype in ("float16", "float32", "bfloat16"):
        kinds = RAGGED_AND_CONTIGUOUS if dtype == "bfloat16" else TRAINING
        shapes = [FINE_GROUPS, *Draws("other groups", seed, dtype).groups(1)]
        calls += grouped_calls(kinds, dtype, shapes)
    return calls


def large_fp8_sizes(purpose: str, seed: int, count: int) -> list[tuple[int, int, int]]:
    draws = Draws(purpose, seed, "float8")
    return draws.sizes(
        count, 2048, 16384, lambda n, k: suits_block_scales(n, k) and min(n, k) >= 2048
    )


def large_fp8(seed: int) -> list[ScaledCall]:
    drawn = large_fp8_sizes("large", seed, 8)
    fixed_sizes = [*LARGE_FP8, (4096, 4096, 4096), (8192, 4096, 14336)]
    with_bias = scaled_calls(("tensor", "row"), [LARGE_FP8[1], drawn[0]])
    return [
        *scaled_calls(USUAL_SCALINGS, fixed_sizes + drawn),
        *(replace(call, bias=True) for call in with_bias),
    ]


def other_fp8(seed: int) -> list[ScaledCall]:
    sizes = LARGE_FP8 + large_fp8_sizes("other", seed, 1)
    return [
        *(replace(call, fast=True) for call in scaled_calls(("tensor", "row"), sizes)),
        *scaled_calls(("1x128",), sizes),
        *(replace(call, a_dtype=torch.float8_e5m2) for call in scaled_calls(("tensor",), sizes)),
    ]


def decoding_fp8(seed: int) -> list[ScaledCall]:
    def suits(n: int, k: int) -> bool:
        # The sets of a smaller weight would stay in L2.
        return suits_block_scales(n, k) and n * k * MOST_SETS >= ROTATION_BYTES

    draws = Draws("decode", seed, "float8")
    sizes = [(128, 4096, 7168), (16, 14336, 4096), (1, 4096, 4096), (64, 4096, 14336)]
    sizes += draws.sizes(4, 1, 16, suits) + draws.sizes(6, 16, 128, suits)
    return scaled_calls(USUAL_SCALINGS, sizes)


def trained_layers(sizes: list[tuple[int, int, int]]) -> list[TrainedLayer]:
    """Every third has a bias."""
    return [TrainedLayer(*size, bias=index % 3 == 2) for index, size in enumerate(sizes)]


def wide_layers(seed: int) -> list[TrainedLayer]:
    sizes = [(8192, 14336, 4096), (8192, 4096, 14336), (4096, 4096, 4096), (2048, 12288, 4096)]
    sizes += [(16384, 4096, 4096), (4096, 8192, 8192)]
    draws = Draws("wide layers", seed, "float8")
    return trained_layers(sizes + draws.sizes(8, 2048, 16384, lambda n, k: min(n, k) >= WIDE))


def smaller_layers(seed: int) -> list[TrainedLayer]:
    sizes = [(4096, 7168, 2048), (16384, 3072, 3072), (8192, 3072, 768), (8192, 1024, 1024)]
    sizes += [(2048, 2048, 2048), (64, 512, 512), (256, 4096, 4096), (1024, 14336, 4096)]
    draws = Draws("smaller layers", seed, "float8")
    for fewest, most in (64, 2048), (2048, 16384):
        sizes += draws.sizes(8, fewest, most, lambda n, k: 512 <= min(n, k) <= 3072)
    return trained_layers(sizes + draws.sizes(6, 64, 2048, lambda n, k: min(n, k) >= WIDE))


def packed_calls(seed: int, formats: tuple[str, ...], counts: tuple[int, ...]) -> list[PackedCall]:
    """One weight at each of `counts` rows, then every projection at a count drawn among them."""
    fewest, most = min(counts), max(counts)
    draws = Draws(f"{formats[0]} from {fewest}", seed, "packed")
    calls = [PackedCall(format, m, 14336, 4096) for format in formats for m in counts]
    for index, weight in enumerate(draws.sample(PROJECTIONS, len(PROJECTIONS))):
        # The periods share no factor, so that the forms meet in every way.
        m = draws.odd(fewest, most) if index % 3 == 0 else draws.size(fewest, most, fewest)
        calls.append(
            PackedCall(
                formats[index % len(formats)],
                m,
                *weight,
                group_size=(128, 32, 128, 64, 128, None, 128)[index % 7],
                bias=index % 11 in (2, 5, 9),
                dtype="float16" if index % 5 == 4 else "bfloat16",
            )
        )
    return list(dict.fromkeys(calls))


def int4_decode(seed: int) -> list[PackedCall]:
    return packed_calls(seed, ("int4",), (1, 4, 16))


def int4_batch(seed: int) -> list[PackedCall]:
    return packed_calls(seed, ("int4",), (32, 64, 128))


def int4_prefill(seed: int) -> list[PackedCall]:
    return packed_calls(seed, ("int4",), (256, 1024, 4096, 8192))


def eight_bit_decode(seed: int) -> list[PackedCall]:
    return packed_calls(seed, ("int8", "fp8"), (1, 16))
