"""Which products an override or a layer leaves to PyTorch, asked of named cards."""

import pytest
import torch

import torch_tcmm
from bench.method.tf32 import pytorch_tf32


def plan(gpu, dtype=torch.bfloat16, n=4096, k=1024, kernel="any", **keywords):
    x, weight = (torch.empty(rows, k, dtype=dtype, device="meta") for rows in (512, n))
    return torch_tcmm.explain(x, weight.T, gpu=gpu, kernel=kernel, bias=x[0, :1], **keywords)


@pytest.mark.parametrize("gpu", ["T4", "A100", "RTX 4090", "RTX 5090"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_an_untimed_card_leaves_plain_aligned_products_to_pytorch(gpu, dtype):
    for n in (4096, 16, 1):
        assert plan(gpu, dtype, n).kernel == "PyTorch"
    assert "not timed on this GPU" in plan(gpu, dtype).reason
    assert "leave it to PyTorch" in plan(gpu, dtype, kernel=None).reason
    for reason_to_stay in (
        {"kernel": None},
        {"kernel": "tiled"},
        {"batch_invariant": True},
        {"activation": "gelu"},
        {"k": 1023},
        {"n": 50257},
    ):
        assert plan(gpu, dtype, **reason_to_stay).kernel not in ("PyTorch", "cublas")


def test_what_pytorch_lacks_stays_on_an_untimed_card():
    assert plan("A100", torch.int8).kernel == "tiled"
    assert plan("A100", out_dtype=torch.float32).kernel == "wmma"
    assert plan("A100", torch.float32, precision="tf32").kernel == "cublas"


def test_hopper_leaves_the_float32_products_on_which_cublas_is_ahead():
    assert "unaligned" in plan("H100", torch.float32, k=1023).reason
    assert plan("H100", torch.float32, k=1023, precision="fp16x3").kernel == "wgmma"
    assert plan("H100", torch.float32, k=1023, kernel=None).kernel == "tiled"
    matrix = torch.empty(4096, 4096, device="meta")
    on_rows, on_columns = (
        torch_tcmm.explain(each, matrix[0], gpu="H100", kernel="any") for each in (matrix, matrix.T)
    )
    assert (on_rows.kernel, on_columns.kernel) == ("stream", "PyTorch")


def test_hopper_leaves_a_short_product_with_a_large_unaligned_addend():
    def adding(n, k):
        a, b, c = (torch.empty(s, device="meta").half() for s in ((4096, k), (k, n), (4096, n)))
        return torch_tcmm.explain(a, b, c=c, gpu="H100", kernel="any").kernel

    assert adding(4098, 24) == "PyTorch"
    assert "PyTorch" not in (adding(4096, 24), adding(4098, 1024))


def test_hopper_leaves_a_small_product_to_pytorch_if_tf32_could_cost_accuracy():
    with pytorch_tf32(True):
        assert plan("H100", torch.float32).kernel == "wgmma"
        assert "more bits" in plan("H100", torch.float32, n=32, k=4096).reason
        assert plan("H100", torch.float32, n=1).precision == "ieee"


def test_hopper_leaves_a_narrow_unaligned_tf32_product_with_a_long_k():
    with pytorch_tf32(True):
        assert "unaligned" in plan("H100", torch.float32, n=102, k=28751).reason
        assert plan("H100", torch.float32, n=402, k=28751).kernel == "wgmma"


def test_hopper_leaves_what_cublas_would_run():
    assert plan("H100").kernel == "wgmma"
    assert plan("H100", torch.float32).kernel == "tiled"
    for dtype in (torch.float64, torch.complex64, torch.complex128):
        assert plan("H100", dtype).kernel == "PyTorch"
        assert plan("H100", dtype, kernel=None).kernel == "cublas"


def test_an_overrides_kernel_outranks_any():
    with torch_tcmm.override(kernel="tiled"):
        assert plan("A100").kernel == "tiled"
