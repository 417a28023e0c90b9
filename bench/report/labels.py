"""What the speed chart calls each suite and each peer, in a reader's words."""

JOBS = {
    "Train": {
        "compiled-models": "Six compiled models (four train, two infer)",
        "compiled-others": "Four more compiled models",
        "cross-entropy": "Output layer and cross-entropy, with gradients",
        "experts-training": "Expert layers, with gradients",
        "experts-model": "A mixture-of-experts model",
        "fp8-layers": "Wide layers in fp8, with gradients",
        "fp8-small-layers": "Smaller layers in fp8, with gradients",
        "fp8-training": "A compiled model in fp8",
        "layers-bf16": "Plain bf16 layers and their gradients",
        "gelu-training": "Linear layers with GELU, with gradients",
        "swiglu-training": "SwiGLU layers, with gradients",
        "gpt2": "Eager GPT-2, unpadded vocabulary",
        "llama": "Eager Llama in bf16",
    },
    "Serve": {
        "int4-llama": "A Llama's decoding step in int4",
        "int4-decode": "int4 layers, 1 to 16 tokens",
        "int4-batch": "int4 layers, 32 to 128 tokens",
        "int4-prefill": "int4 layers, 256 to 8192 tokens",
        "8-bit-decode": "int8 and fp8 layers, 1 to 16 tokens",
        "experts": "Expert layers, 4096 to 16384 tokens",
        "experts-decode": "Expert layers, 1 to 16 tokens",
        "fp8": "Scaled fp8 products, 2048 to 16384 tokens",
        "fp8-decode": "Scaled fp8 products, 1 to 128 tokens",
        "fp8-other": "Scaled fp8 products, less common recipes",
        "decode": "bf16 layers, 1 to 128 tokens",
        "decode-nn": "bf16 layers, 1 to 128 tokens, K x N weights",
        "gelu": "Linear layers with GELU",
        "gelu_tanh": "Linear layers with tanh GELU",
        "swiglu": "SwiGLU layers",
        "llama-decode": "An eager Llama's decoding step in bf16",
    },
    "Compute in float32": {
        "fp16x3": 'Large products, precision="fp16x3"',
        "bf16x6": 'Large products, precision="bf16x6"',
        "repair": "Those two modes on softmax and kernel matrices",
        "complex-fp16x3": 'Large complex64 products, precision="fp16x3"',
        "gpt2-fp16x3": 'Eager GPT-2 training, precision="fp16x3"',
        "layers-tf32": "TF32 layers and their gradients",
        "layers-fp32": "Plain float32 layers and their gradients",
        "fp32": "Large plain float32 products",
        "fp32_small": "Small plain float32 products",
        "encoders-fp32": "BERT and ViT in plain float32",
        "encoders-tf32": "BERT and ViT in TF32",
        "sweep-fp32": "Plain float32 calls of random shapes",
        "sweep-tf32": "TF32 calls of random shapes",
    },
    "Get repeatable results": {
        "dense-invariant": "Large batch-invariant products",
        "decode-invariant": "Batch-invariant layers, 1 to 128 tokens",
    },
    "Other products": {
        "dense": "Large fp16 and bf16 products",
        "mid": "Mid-sized fp16 and bf16 products",
        "odd": "Unaligned sizes, such as 50257",
        "batched": "Batched products, as in attention",
        "epilogues": "bf16 products with an addend or a float32 output",
        "thin": "Dots, matrix-vector and narrow products",
        "tiny": "Batches of 3x3 to 8x8 matrices",
        "matvec": "Batches of tiny matrix-vector products",
        "complex-tiny": "Batches of 2x2 to 4x4 complex matrices",
        "grouped": "Grouped bf16 products and their gradients",
        "grouped-others": "Grouped products in other dtypes and layouts",
        "int8-nt": "int8 products, N x K weights",
        "int8-nn": "int8 products, K x N weights",
        "int32": "int32 products",
        "float64": "A batch of 4x4 float64 matrices",
        "float64-tiled": "float64, forced onto CUDA cores",
        "dense-wmma": "Large fp16 products, forced onto WMMA",
        "sweep": "bf16 products of random shapes",
        "sweep-bf16": "bf16 calls of random shapes",
        "sweep-fp64": "float64 calls of random shapes",
        "sweep-complex64": "complex64 calls of random shapes",
        "host": "Host time of a call",
        "host-shapes": "Host time of calls of many shapes",
    },
}

_PEERS = {
    "torch": "PyTorch",
    "F.linear": "PyTorch",
    "max-autotune": "torch.compile, max-autotune",
    "as shipped": "eager transformers",
    "_grouped_mm": "torch._grouped_mm",
    "_scaled_mm": "torch._scaled_mm",
    "_int_mm": "torch._int_mm",
}

# In these suites the peer works on more bits than tcmm does, which its name has to say.
_WITH_A_16_BIT_PEER = {
    "fp8-layers",
    "fp8-small-layers",
    "fp8-training",
    "int4-llama",
    "int4-decode",
    "int4-batch",
    "int4-prefill",
    "8-bit-decode",
}


def job_and_work(suite: str) -> tuple[str, str]:
    """A suite that is not listed, such as a shape from the command line, keeps its name."""
    listed = ((job, works[suite]) for job, works in JOBS.items() if suite in works)
    return next(listed, ("Other products", suite))


def peer_name(suite: str, peer: str) -> str:
    return _PEERS.get(peer, peer) + (", 16-bit" if suite in _WITH_A_16_BIT_PEER else "")
