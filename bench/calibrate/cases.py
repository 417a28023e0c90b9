"""Draws the products that the cost model is fitted to: `python -m bench.calibrate.cases SEEDS`."""

import argparse
import math
import random
from collections.abc import Iterator
from dataclasses import astuple, replace

from bench.calls import ProductCall
from bench.draws import MODEL_WIDTHS, NARROW, Draws
from bench.shapes import LAYOUTS

LARGEST = 16384

# dtype, form, how many, and the range of M, N and K
KINDS = [
    ("bfloat16", "plain", 110, 1, LARGEST),
    ("bfloat16", "plain", 24, 256, 8192),
    ("bfloat16", "gelu", 16, 32, 8192),
    ("bfloat16", "wide", 14, 128, 8192),
    ("bfloat16", "residual", 14, 128, 8192),
    ("bfloat16", "gated", 10, 256, 8192),
    ("float32", "plain", 24, 4, 4096),
    ("float32", "plain", 16, 256, 4096),
    ("float32", "tf32", 16, 16, 4096),
    ("float32", "bf16x6", 8, 128, 4096),
    ("float32", "fp16x3", 10, 128, 4096),
    ("int8", "wide", 8, 16, 4096),
    ("int32", "plain", 8, 16, 2048),
    ("int64", "plain", 8, 16, 2048),
]
FEW_ROWS = 56
HEADS = 6
LAYERS = 46
GRADIENTS = 30
BATCHES = 30
ATTENTION = 36
TINY_BATCHES = 24
BATCH_ELEMENTS = 2e7
VECTORS = 60
TALL_PRODUCTS = 30
PACKED_OF_ANY_WIDTH = 70

# At real models' widths
SERVING_BATCHES = 70
EPILOGUE_LAYERS = 10  # Of each form
RESIDUAL_LAYERS = 16  # Of each of the four kinds
BF16_LAYERS = 10  # Each is three products
FLOAT32_LAYERS = 8  # In float32, and again in TF32
FLOAT32_GRADIENTS = 8
GATED_LAYERS = 60
GATED_TERMS = 2 * 10**11  # The most, in each of a layer's two products
THIN_PRODUCTS = 64  # In each dtype
ANY_CALLS = 91  # In each of bfloat16, float32, TF32 and float64
SCALED_PRODUCTS = 90
FP8_PRODUCTS = 60
PACKED_PRODUCTS = 110
LOW_PRECISION_TERMS = 3 * 10**11  # The most, in one product

Case = tuple[object, ...]


def case_of(call: ProductCall) -> Case:
    forms = {"residual": "residual", "addmm_": "residual", "wide": "wide"}
    form = call.precision or forms.get(call.form, "plain")
    return *astuple(call.shape), form


def draw_calls(seed: int) -> Iterator[ProductCall]:
    """Calls of the kinds that the benchmark times. No seed gives the benchmark's own."""
    bf16, float32, float64 = (Draws("fit", seed, d) for d in ("bfloat16", "float32", "float64"))
    tf32 = Draws("fit", seed, "float32", "tf32")
    for _ in range(SERVING_BATCHES):
        yield bf16.serving_batch()
    for form in ("residual", "wide") * EPILOGUE_LAYERS:
        yield bf16.rows_by_weight(form, 129, LARGEST, 256)
    yield from bf16.layers(BF16_LAYERS)
    yield from bf16.thin(THIN_PRODUCTS)
    yield from float32.layers(FLOAT32_LAYERS)
    yield from tf32.layers(FLOAT32_LAYERS)
    for _ in range(FLOAT32_GRADIENTS):
        m, n = float32.size(64, 1024, 64), float32.size(64, 1024, 64)
        yield float32.call("wgrad", "TN", m, n, float32.size(8192, 65536, 256))
    yield from float32.thin(THIN_PRODUCTS)
    yield from float64.thin(THIN_PRODUCTS)
    for draws in (bf16, float32, tf32):
        yield from draws.sweep(ANY_CALLS)
    # cuBLAS runs the other float64 products.
    for call in float64.sweep(ANY_CALLS):
        if min(call.shape.m, call.shape.n, call.shape.k) <= 2 * NARROW:
            yield call


def draw_low_precision(seed: int) -> Iterator[Case]:
    rng = random.Random(f"low precision {seed}")

    def rows_by_weight(fewest: int, most: int) -> tuple[int, int, int]:
        hidden, inner, _ = rng.choice([*MODEL_WIDTHS.values()])
        widths = (hidden, hidden), (inner, hidden), (hidden, inner), (hidden * 3 // 2, hidden)
        n, k = (-(-width // 128) * 128 for width in rng.choice([*widths, (1024, hidden)]))
        most = max(fewest, min(most, LOW_PRECISION_TERMS // (n * k)))
        return round(math.exp(rng.uniform(math.log(fewest), math.log(most)))), n, k

    for index in range(SCALED_PRODUCTS):
        form = rng.choice(["rows"] * 4 + ["blocks"] * 4 + ["lines", "fast"])
        yield (
            "code8",
            "NT",
            1,
            *rows_by_weight(*[(1, 64), (32, 512), (512, LARGEST)][index % 3]),
            form,
        )
    for index in range(FP8_PRODUCTS):
        tokens, n, k = rows_by_weight(512, LARGEST)
        products = [("NT", tokens, n, k), ("NN", tokens, k, n), ("TN", n, k, tokens)]
        layout, *sizes = products[index % 3]
        form = rng.choice(["fp8", "fp8+gelu", "fp8+gated"]) if layout == "NT" else "fp8"
        yield "bfloat16", layout, 1, *sizes, form
    for index in range(PACKED_PRODUCTS):
        sizes = [*rows_by_weight(*[(1, 32), (17, 256), (129, 4096)][index % 3])]
        yield "bfloat16", "NT", 1, *sizes, rng.choice(["int4", "int4", "int8"])


def draw_residual_layers(seed: int) -> Iterator[Case]:
    for dtype, precision, layout, form in (
        ("bfloat16", None, "NT", "residual"),
        ("bfloat16", None, "NN", "residual"),
        ("bfloat16", None, "NT", "wide+residual"),
        ("float32", "tf32", "NT", "tf32+residual"),
    ):
        draws = Draws(f"fit {layout} {form}", seed, dtype, precision)
        for _ in range(RESIDUAL_LAYERS):
            shape = draws.rows_by_weight("residual", 129, 4096, 8).shape
            yield *astuple(replace(shape, layout=layout)), form


def draw(seed: int) -> Iterator[Case]:
    rng = random.Random(seed)

    def sizes(*ranges: tuple[int, int], multiple: int = 1) -> list[int]:
        drawn = (round(math.exp(rng.uniform(math.log(a), math.log(b)))) for a, b in ranges)
        return [math.ceil(size / multiple) * multiple for size in drawn]

    for dtype, form, count, low, high in KINDS:
        for index in range(count):
            multiple = 64 if index % 2 or form == "gated" else 1
            yield dtype, rng.choice(LAYOUTS), 1, *sizes(*[(low, high)] * 3, multiple=multiple), form
    for _ in range(FEW_ROWS):
        weight = sizes((768, LARGEST), (768, LARGEST), multiple=256)
        rows = rng.choice([*sizes((1, 128)), 2 ** rng.randrange(4, 8)])
        yield "bfloat16", rng.choice(["NN", "NT"]), 1, rows, *weight, "plain"
    for index in range(HEADS):
        rows, vocabulary = sizes((1, 64), (30_000, 150_000))
        vocabulary -= vocabulary % 128 if index % 3 else 0
        (width,) = sizes((768, 4096), multiple=256)
        yield "bfloat16", rng.choice(["NN", "NT"]), 1, rows, vocabulary, width, "plain"
    for index in range(LAYERS):
        ranges = [(256, 4096)] * 3 if index % 2 else [(2048, 8192), (768, 8192), (512, 4096)]
        yield "bfloat16", rng.choice(LAYOUTS), 1, *sizes(*ranges, multiple=256), "plain"
    for index in range(GRADIENTS):
        shape = sizes((256, 3072), (256, 3072), (2048, 32768), multiple=256 if index % 2 else 64)
        yield "bfloat16", "TN", 1, *shape, "plain"
    for index in range(BATCHES):
        dtype = "float32" if index >= BATCHES * 2 // 3 else "float16"
        high = 512 if index % 3 else 32
        m, n, k = sizes(*[(high // 16, high)] * 3, multiple=8 if index % 2 else 1)
        batch = math.ceil(BATCH_ELEMENTS / (m * n + m * k + n * k))
        yield dtype, rng.choice(LAYOUTS), batch, m, n, k, "plain"
    for index in range(ATTENTION):
        (length,) = sizes((32, 1024), multiple=rng.choice([1, 64]))
        width = rng.choice([32, 64, 64, 128])
        batch = math.ceil(rng.uniform(0.5, 4) * BATCH_ELEMENTS / (length * (length + 2 * width)))
        layout, n, k = ("NT", length, width) if index % 2 else ("NN", width, length)
        yield "float16", layout, batch, length, n, k, "plain"
    for _ in range(TINY_BATCHES):
        dtype = rng.choice(["float16", "float32", "float64"])
        yield dtype, "NN", *sizes((256, 500_000), (1, 16), (1, 16), (2, 16)), "plain"
    yield from map(case_of, draw_calls(seed))
    for _ in range(GATED_LAYERS):
        hidden, inner, _ = rng.choice([*MODEL_WIDTHS.values()])
        (rows,) = sizes((1, min(LARGEST, GATED_TERMS // (hidden * inner))))
        yield "bfloat16", rng.choice(["NN", "NT", "NT"]), 1, rows, inner, hidden, "gated"
    yield from draw_low_precision(seed)
    for index in range(VECTORS):
        width, depth = sizes((128, 8192), (128, 8192), multiple=64 if index % 4 else 1)
        dtype = "float32" if index % 3 else "bfloat16"
        yield dtype, rng.choice(["NN", "NN", "NT"]), 1, 1, width, depth, "plain"
    for _ in range(TALL_PRODUCTS):
        shape = sizes((2**15, 2**20)) + sizes((8, 128), (8, 128), multiple=8)
        yield "bfloat16", rng.choice(["NN", "NT"]), 1, *shape, "plain"
    for _ in range(PACKED_OF_ANY_WIDTH):
        shape = sizes((1, 32)) + sizes((2048, 32768), (2048, 8192), multiple=512)
        yield "bfloat16", "NT", 1, *shape, rng.choice(["int4", "int8"])
    yield from draw_residual_layers(seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    for seed in parser.parse_args().seeds:
        for case in draw(seed):
            print(*case)
