"""Draws seeded calls of `explain`. They are plain values, so any build's process can take them."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# Each name maps to how often it is drawn.
DTYPES = {
    **{"bfloat16": 30, "float16": 15, "float32": 20, "float64": 5, "complex64": 3, "complex128": 3},
    **{"int8": 4, "uint8": 2, "int16": 2, "int32": 3, "int64": 3},
}
GPUS = {
    **{"H100": 42, "H200": 2, "H100 PCIe": 2, "H20": 2, "A100": 4},
    **{"T4": 2, "L4": 1, "RTX 4090": 1, "B200": 1, "RTX 5090": 1},
}
WIDER_OUTPUT = {"bfloat16": "float32", "float16": "float32", "int8": "int32", "uint8": "int32"}
PRECISIONS = ("ieee", "tf32", "bf16x6", "fp16x3", "fp8")
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")
CLUSTER_SHAPES = ("2x1", "1x2", "2x2", "1x4", "4x1")

# The ranges of the batch, M, N and K map to how often they are drawn.
SIZE_RANGES = {
    ((1, 1), (1, 16384), (1, 16384), (1, 16384)): 30,  # Anything
    ((1, 1), (512, 16384), (512, 16384), (512, 16384)): 20,  # Layers in training
    ((1, 1), (1, 128), (768, 150_000), (768, 16384)): 12,  # Decoding
    ((1, 1), (16, 2048), (16, 2048), (4096, 500_000)): 8,  # Weight gradients, which split K
    ((2, 4096), (16, 2048), (16, 2048), (16, 1024)): 15,  # Attention
    ((2, 1_000_000), (1, 32), (1, 32), (1, 32)): 10,  # Many tiny matrices
    ((1, 1), (2**16, 2**33), (1, 2**18), (1, 2**18)): 3,  # Offsets past 32 bits
    ((1, 1), (1, 2**12), (1, 2**12), (2**20, 2**33)): 2,
}


@dataclass(frozen=True)
class Configuration:
    name: str
    family: str
    precision: str
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class View:
    """A tensor without values. Its offset, in elements, sets its alignment."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def __repr__(self) -> str:
        offset = f" offset {self.offset}" if self.offset else ""
        return f"<{self.dtype} {list(self.shape)} strides {list(self.strides)}{offset}>"


@dataclass(frozen=True)
class Call:
    arguments: dict[str, Any]

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())

    def on_meta_device(self) -> dict[str, Any]:
        import torch  # Slow, and only the builds' processes need it

        def convert(name: str, value: Any) -> Any:
            if isinstance(value, View):
                extent = sum(map(math.prod, zip(value.shape, value.strides, strict=True)))
                dtype = getattr(torch, value.dtype)
                storage = torch.empty(value.offset + extent, dtype=dtype, device="meta")
                return storage.as_strided(value.shape, value.strides, value.offset)
            return getattr(torch, value) if name == "out_dtype" else value

        return {name: convert(name, value) for name, value in self.arguments.items()}


class Sampler(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, weights: dict[Any, int]) -> Any:
        return self.choices(list(weights), list(weights.values()))[0]

    def log_uniform(self, low: int, high: int) -> int:
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def sizes(self) -> tuple[tuple[int, ...], int, int, int]:
        """The batch dimensions, M, N and K."""
        count, *sides = (self.log_uniform(*limits) for limits in self.weighted(SIZE_RANGES))
        multiple = self.choice([size for size in (1, 1, 8, 64, 256) if size <= max(sides)])
        sides = [side + -side % multiple if side > 16 else side for side in sides]
        if self.chance(0.01):
            sides[self.randrange(3)] = 0
        batch = [count] if count > 1 else []
        while self.chance(0.3 if batch else 0.05) and len(batch) < 4:
            batch.insert(0, self.randint(2, 4))
        m, n, k = sides
        return tuple(batch), m, n, k

    def view(self, dtype: str, shape: Sequence[int], transposed: float = 0.1) -> View:
        """Mostly dense and aligned; sometimes padded, offset or with no stride of 1."""
        fastest_first = list(reversed(range(len(shape))))
        if self.chance(transposed):
            fastest_first[:2] = reversed(fastest_first[:2])
        if self.chance(0.1):  # Heads that interleave, as attention's do
            fastest_first[1:3] = reversed(fastest_first[1:3])
        strides = [0] * len(shape)
        step = 2 if self.chance(0.03) else 1
        padding = self.choice((1, 2, 4, 8, 64)) if self.chance(0.1) else 0
        for dim in fastest_first:
            strides[dim] = step
            step *= max(shape[dim], 1) + padding
            padding = 0
        offset = self.choice((1, 2, 4, 8)) if self.chance(0.1) else 0
        return View(dtype, tuple(shape), tuple(strides), offset)

    def broadcast(self, batch: tuple[int, ...]) -> tuple[int, ...]:
        """An operand's batch dimensions. Some may be 1, or all missing."""
        if self.chance(0.7):
            return batch
        return () if self.chance(0.5) else tuple(self.choice((1, size)) for size in batch)

    def dtype_and_options(self, table: Sequence[Configuration]) -> tuple[str, dict[str, Any]]:
        dtype = self.weighted(DTYPES)
        options = {"gpu": self.weighted(GPUS)}
        if self.chance(0.6 if dtype in ("float32", "complex64") else 0.05):
            options["precision"] = self.choice(PRECISIONS)
        if self.chance(0.3):
            forced = self.choice(table)
            options["kernel"] = forced.family if self.chance(0.3) else forced.name
            if options["kernel"].startswith("wgmma_") and self.chance(0.2):
                options["kernel"] += f"@{self.choice(CLUSTER_SHAPES)}"
            if self.chance(0.9):  # The others are likely to be refused
                dtype = self.choice([name for name in DTYPES if name in forced.dtypes] or [dtype])
                options["precision"] = forced.precision
        if self.chance(0.15):
            options["batch_invariant"] = True
        if dtype in WIDER_OUTPUT and self.chance(0.15):
            options["out_dtype"] = WIDER_OUTPUT[dtype]
        return dtype, options

    def epilogue(self, b: View, out_dtype: str, out_shape: tuple[int, ...]) -> dict[str, Any]:
        """The further arguments of one of the operators other than a plain matmul."""
        forms = ["linear", "linear", "addmm", "addmm_", "out"]
        can_activate = "float" in b.dtype
        form = self.choice(forms + ["gated", "gated"] * can_activate)
        like_out = self.view(out_dtype, out_shape)
        like_bias = self.view(b.dtype, out_shape[-1:])
        scales = {"alpha": self.choice((1, 1, 2)), "beta": self.choice((0, 1, 1, 3))}
        if form == "gated":
            up = b if self.chance(0.8) else self.view(b.dtype, b.shape, transposed=0.5)
            return {"up": up, "activation": self.choice(ACTIVATIONS)}
        if form == "addmm":
            return {"c": self.choice((like_out, like_bias)), **scales}
        if form == "addmm_":
            return {"c": like_out, "out": like_out, **scales}
        if form == "out":
            return {"out": like_out}
        parts: dict[str, Any] = {"bias": like_bias, "residual": like_out}
        if can_activate:
            parts["activation"] = self.choice(ACTIVATIONS)
        return dict(self.sample(list(parts.items()), self.randint(1, len(parts))))

    def call(self, table: Sequence[Configuration]) -> Call:
        dtype, options = self.dtype_and_options(table)
        batch, m, n, k = self.sizes()
        batch_a, batch_b = self.sample([batch, self.broadcast(batch)], 2)
        shape_a, shape_b = (*batch_a, m, k), (*batch_b, k, n)
        has_epilogue = self.chance(1 / 3)
        if not has_epilogue:  # Either operand may then be a vector
            shape_a = (k,) if self.chance(0.03) else shape_a
            shape_b = (k,) if self.chance(0.03) else shape_b
        a, b = self.view(dtype, shape_a, transposed=0.3), self.view(dtype, shape_b, transposed=0.5)
        if has_epilogue:
            options |= self.epilogue(b, options.get("out_dtype", dtype), (*batch, m, n))
        return Call({"a": a, "b": b, **options})


def draw_calls(table: Sequence[Configuration], count: int, seed: int) -> list[Call]:
    """`table` holds the configurations that a call may force."""
    sampler = Sampler(seed)
    return [sampler.call(table) for _ in range(count)]
