"""Draws calls at random: widths from real models, and any number of rows."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from bench.calls import ProductCall, layer
from bench.mixtures import MIXTURES, Groups
from bench.shapes import LAYOUTS, Shape

# The hidden width, the MLP's inner width, and the width of q, k and v together
MODEL_WIDTHS = {
    "ViT-S": (384, 1536, 1152),
    "Whisper base": (512, 2048, 1536),
    "BERT-base": (768, 3072, 2304),
    "Qwen2.5 0.5B": (896, 4864, 1152),
    "BERT-large": (1024, 4096, 3072),
    "Qwen3 0.6B": (1024, 3072, 4096),
    "SigLIP So400m": (1152, 4304, 3456),
    "GPT-2 large": (1280, 5120, 3840),
    "Qwen2.5 1.5B": (1536, 8960, 2048),
    "GPT-2 XL": (1600, 6400, 4800),
    "Llama 3.2 1B": (2048, 8192, 3072),
    "Gemma 2 2B": (2304, 9216, 4096),
    "Qwen3 4B": (2560, 9728, 6144),
    "Llama 3.2 3B": (3072, 8192, 5120),
    "Qwen2.5 7B": (3584, 18944, 4608),
    "Llama 2 7B": (4096, 11008, 12288),
    "Llama 3 8B": (4096, 14336, 6144),
    "Llama 2 13B": (5120, 13824, 15360),
}
WEIGHTS = [
    weight
    for hidden, inner, qkv in MODEL_WIDTHS.values()
    for weight in ((qkv, hidden), (hidden, hidden), (inner, hidden), (hidden, inner))
]

# A language model's width and vocabulary
HEADS = {
    "GPT-2": (768, 50257),
    "Qwen2.5 0.5B": (896, 151936),
    "SmolLM2 360M": (960, 49152),
    "Pythia 410M": (1024, 50304),
    "Gemma 3 1B": (1152, 262144),
    "GPT-2 large": (1280, 50257),
    "Qwen2.5 1.5B": (1536, 151936),
    "GPT-2 XL": (1600, 50257),
    "TinyLlama": (2048, 32000),
    "OLMo 2 1B": (2048, 100352),
    "Llama 3.2 1B": (2048, 128256),
}

# These keep a run short. A call is drawn again if it moves more bytes, or if it would take an H100
# longer at about these operations a second.
MOST_BYTES = 500_000_000
LONGEST_SECONDS = 2e-3
LONGEST_SECONDS_IN_SWEEP = 5e-4
RATES = {"bfloat16": 700e12, "tf32": 300e12, "float32": 50e12, "float64": 60e12, "complex64": 50e12}
RATES["float16"] = RATES["bfloat16"]
MOST_GROUPED_BYTES = 6_000_000_000
LONGEST_GROUPED_SECONDS = 4e-3

ROWS_OF_GROUP = (4, 4096)  # On average
SKEWS = (0.2, 1.2)

MOST_LOGITS = 1_300_000_000  # Several rows are compiled at once, and the peer holds all its logits

NARROW = 16
THIN_KINDS = (
    "dot",
    "matvec",
    "vecmat",
    "long",
    "batched",
    "few columns",
    "short K",
    "small output",
)
SWEEP_KINDS = ("linear", "dgrad", "wgrad", "addmm_", "batched") * 2 + ("matvec", "vecmat", "dot")


class Draws(random.Random):
    """Calls in one dtype and precision. Each `purpose` has a random sequence of its own."""

    def __init__(self, purpose: str, seed: int, dtype: str, precision: str | None = None) -> None:
        super().__init__(f"{purpose} {seed} {dtype} {precision}")
        self.dtype, self.precision = dtype, precision

    def size(self, low: int, high: int, multiple: int = 1) -> int:
        """Log-uniform. Half of the sizes are rounded up to `multiple`."""
        size: int = round(low * (high / low) ** self.random())
        return size + -size % self.choice((1, multiple))

    def weight(self) -> tuple[int, int]:
        """The outputs and inputs of one of a model's linear layers."""
        return self.choice(WEIGHTS)

    def call(self, form: str, layout: str, m: int, n: int, k: int, batch: int = 1) -> ProductCall:
        return ProductCall(form, Shape(self.dtype, layout, batch, m, n, k), self.precision)

    def bounded(
        self, draw: Callable[[], ProductCall], seconds: float = LONGEST_SECONDS
    ) -> ProductCall:
        rate = RATES["tf32" if self.precision == "tf32" else self.dtype]
        while True:
            call = draw()
            if call.flops <= rate * seconds and call.bytes_moved <= MOST_BYTES:
                return call

    def rows_by_weight(self, form: str, fewest: int, most: int, multiple: int) -> ProductCall:
        return self.bounded(
            lambda: self.call(form, "NT", self.size(fewest, most, multiple), *self.weight())
        )

    def serving_batch(self) -> ProductCall:
        return self.rows_by_weight("matmul", 129, 1024, 8)

    def training_batch(self, form: str) -> ProductCall:
        return self.rows_by_weight(form, 1024, 32768, 256)

    def layers(self, count: int) -> list[ProductCall]:
        shapes = [self.training_batch("linear").shape for _ in range(count)]
        return [call for s in shapes for call in layer(s.dtype, s.m, s.n, s.k, self.precision)]

    def sizes(
        self, count: int, fewest: int, most: int, suits: Callable[[int, int], bool]
    ) -> list[tuple[int, int, int]]:
        """M, N and K, for different weights among those that suit. Every other M is odd."""
        weights = self.sample(sorted({weight for weight in WEIGHTS if suits(*weight)}), count)
        return [
            (self.size(fewest, most, min(fewest, 256)) if index % 2 else self.odd(fewest, most), *w)
            for index, w in enumerate(weights)
        ]

    def odd(self, low: int, high: int) -> int:
        return self.size(low, high - 1) | 1

    def heads(self, count: int) -> list[tuple[int, int, int]]:
        """Tokens, width and vocabulary, each of another model. Every other count is odd."""
        drawn = []
        for index, (width, vocabulary) in enumerate(self.sample(list(HEADS.values()), count)):
            tokens = self.size(4096, min(32768, MOST_LOGITS // vocabulary), 256)
            drawn.append((tokens if index % 2 else tokens | 1, width, vocabulary))
        return drawn

    def groups(self, count: int) -> list[Groups]:
        """A gate-up or a down product, each of another model, from the most rows to the fewest."""
        fewest, most = ROWS_OF_GROUP
        unused = list(MIXTURES.values())
        drawn: list[Groups] = []
        while len(drawn) < count:
            experts, _, hidden, inner = mixture = self.choice(unused)
            # Each shape has its own part of the range, so that a few of them cover it.
            mean = most * (fewest / most) ** ((len(drawn) + self.random()) / count)
            n, k = self.choice(((2 * inner, hidden), (hidden, inner)))
            groups = Groups(experts, round(experts * mean) | 1, n, k, self.uniform(*SKEWS))
            dense = groups.dense(self.dtype)
            if (
                dense.flops <= RATES[self.dtype] * LONGEST_GROUPED_SECONDS
                and groups.elements(experts) * dense.torch_dtype.itemsize <= MOST_GROUPED_BYTES
            ):
                unused.remove(mixture)
                drawn.append(groups)
        return drawn

    def thin(self, count: int) -> list[ProductCall]:
        """Products with a side of at most NARROW, and enough bytes for bandwidth to matter."""

        def draw(kind: str) -> ProductCall:
            (n, k), rows, narrow = (
                self.weight(),
                self.size(2048, 65536, 256),
                self.size(2, NARROW, 8),
            )
            side = self.size(16, 256, 16)
            calls = {
                "dot": self.call("dot", "NN", 1, 1, self.size(2**18, 2**25, 1024)),
                "matvec": self.call("matvec", self.choice(("NN", "TN")), n, 1, k),
                "vecmat": self.call("vecmat", self.choice(("NN", "NT")), 1, n, k),
                "long": self.call("matvec", "NN", narrow, 1, self.size(10**5, 2 * 10**6, 1024)),
                "batched": self.call("matmul", "NN", side, 1, side, self.size(256, 8192)),
                "few columns": self.call("matmul", self.choice(("NN", "NT")), rows, narrow, k),
                "short K": self.call("matmul", self.choice(("NN", "NT")), rows, n, narrow),
                "small output": self.call("wgrad", "TN", narrow, k, rows),
            }
            return calls[kind]

        return self._in_turn(draw, THIN_KINDS, count, LONGEST_SECONDS)

    def sweep(self, count: int) -> list[ProductCall]:
        """Calls of every kind and size. Half of the widths are a model's, and half are anything."""

        def draw(kind: str) -> ProductCall:
            any_weight = self.size(4, 8192, 64), self.size(4, 8192, 64)
            (n, k), rows = self.choice((self.weight(), any_weight)), self.size(2, 32768, 64)
            trained = layer(self.dtype, rows, n, k, self.precision)
            batched = Shape(
                self.dtype,
                self.choice(LAYOUTS),
                self.size(2, 4096),
                *(self.size(2, 1024, 16) for _ in "mnk"),
            )
            calls = {call.form: call for call in trained} | {
                "addmm_": replace(self.choice(trained), form="addmm_"),
                "batched": ProductCall("matmul", batched, self.precision),
                "matvec": self.call("matvec", self.choice(("NN", "TN")), n, 1, k),
                "vecmat": self.call("vecmat", self.choice(("NN", "NT")), 1, n, k),
                "dot": self.call("dot", "NN", 1, 1, self.size(64, 2**24, 64)),
            }
            return calls[kind]

        return self._in_turn(draw, SWEEP_KINDS, count, LONGEST_SECONDS_IN_SWEEP)

    def _in_turn(
        self, draw: Callable[[str], ProductCall], kinds: tuple[str, ...], count: int, seconds: float
    ) -> list[ProductCall]:
        return [self.bounded(partial(draw, kind), seconds) for kind in islice(cycle(kinds), count)]
