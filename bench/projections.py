"""The weights of 7B to 14B models, and the calls of the `packed` group."""

from dataclasses import dataclass

from bench.shapes import Shape

# The hidden width, the MLP's inner width, and the width of k or of v
MODELS = {
    "Qwen2.5 7B": (3584, 18944, 512),
    "Llama 2 7B": (4096, 11008, 4096),
    "Llama 3 8B": (4096, 14336, 1024),
    "Llama 2 13B": (5120, 13824, 5120),
    "Qwen3 14B": (5120, 17408, 1024),
}
# Outputs and inputs: of q and o, k and v, the three merged, gate and up, and down
PROJECTIONS = sorted(
    {
        weight
        for hidden, inner, kv in MODELS.values()
        for weight in (
            (hidden, hidden),
            (kv, hidden),
            (hidden + 2 * kv, hidden),
            (inner, hidden),
            (hidden, inner),
        )
    }
)


@dataclass(frozen=True)
class PackedCall:
    """A quantized layer with `k` inputs and `n` outputs, on `m` rows."""

    format: str
    m: int
    n: int
    k: int
    group_size: int | None = 128
    bias: bool = False
    dtype: str = "bfloat16"

    def __str__(self) -> str:
        extras = " bias" * self.bias + " fp16" * (self.dtype == "float16")
        return f"{self.format}/{self.group_size or 'row'} {self.m}x{self.n}x{self.k}{extras}"

    @property
    def shape(self) -> Shape:
        return Shape(self.dtype, "NT", 1, self.m, self.n, self.k)
