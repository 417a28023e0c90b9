"""`explain` for a card that is not there, which also shows how tensors are described."""

import math

import pytest
import torch

import torch_tcmm as tcmm
from tests.ops.reference import SHAPES
from tests.support.paths import FP8, FUSED_ONLY
from torch_tcmm.plans import configurations


def matrix(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def on_h100(a, b, **options):
    return tcmm.explain(a, b, gpu="H100", **options)


@pytest.mark.parametrize(
    ("dtype", "family"),
    [(torch.bfloat16, "wgmma"), (torch.float32, "tiled"), (torch.complex64, "cublas")],
)
def test_a_large_aligned_product_needs_no_copy(dtype, family):
    plan = on_h100(matrix(8192, 4096, dtype=dtype), matrix(4096, 8192, dtype=dtype))
    assert (plan.kernel, plan.copies) == (family, ())
    assert (plan.workspace_bytes > 0) == ("stream-K" in plan.reason)


@pytest.mark.parametrize("k", [512, 4096])
def test_a_large_float32_output_needs_no_workspace(k):
    a, b = matrix(4096, k, dtype=torch.float32), matrix(k, 4096, dtype=torch.float32)
    assert on_h100(a, b).workspace_bytes == 0


@pytest.mark.parametrize(("m", "n", "k"), [(2952, 736, 54445), (1952, 729, 5324)])
def test_a_long_unaligned_tf32_product_gets_a_tile_that_sums_in_spans(m, n, k):
    a, b = matrix(m, k, dtype=torch.float32), matrix(n, k, dtype=torch.float32)
    plan = on_h100(a, b.T, precision="tf32")
    assert plan.precision == "tf32"
    assert math.prod(plan.tile[:2]) <= 128 * 128


def test_a_long_tf32_sum_into_a_small_output_is_cut():
    a, b = matrix(992, 19232, dtype=torch.float32), matrix(1112, 19232, dtype=torch.float32)
    plan = on_h100(a, b.T, precision="tf32")
    assert plan.split_k > 1 or math.prod(plan.tile[:2]) <= 128 * 128


@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [*SHAPES, ((2, 1, 3, 1, 4, 2, 3), (3, 1, 2, 1, 3, 2))], ids=str
)
def test_it_plans_the_whole_of_the_product(a_shape, b_shape):
    a, b = matrix(*a_shape), matrix(*b_shape)
    batch, m, n, k = on_h100(a, b).shape
    assert (batch * m * n, k) == (math.prod((a @ b).shape), a_shape[-1])


def test_a_batch_folds_whatever_the_stride_of_a_size_one_dimension():
    rows = matrix(1, 384, 4096).transpose(0, 1)
    assert on_h100(rows, matrix(4096, 4096)).shape == on_h100(rows[:, 0], matrix(4096, 4096)).shape


def test_cpu_and_meta_tensors_get_the_same_plan_and_their_offset_counts():
    aligned, shifted = (
        torch.empty(2048 * 2048 + 1).half()[start:][: 2048**2].view(2048, 2048) for start in (0, 1)
    )
    assert on_h100(aligned, aligned) == on_h100(aligned.to("meta"), aligned.to("meta"))
    assert on_h100(shifted, aligned) != on_h100(aligned, aligned)


def test_the_default_precision_follows_pytorch():
    a, settings = matrix(4096, 4096, dtype=torch.float32), torch.backends.cuda.matmul
    assert on_h100(a, a).precision == "ieee"
    before, settings.fp32_precision = settings.fp32_precision, "tf32"
    try:
        assert on_h100(a, a).precision == "tf32"
        assert on_h100(a, a, precision="ieee").precision == "ieee"
    finally:
        settings.fp32_precision = before


def test_it_raises_as_matmul_would():
    with pytest.raises(RuntimeError, match="inner sizes 3 and 4"):
        on_h100(matrix(2, 3), matrix(4, 5))
    with pytest.raises(RuntimeError, match="complex64"):
        on_h100(*[matrix(8, 8, dtype=torch.complex64)] * 2, kernel="wmma")
    with pytest.raises(RuntimeError, match=r"Z80.*H100"):
        tcmm.explain(matrix(2, 2), matrix(2, 2), gpu="Z80")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_with_no_gpu_it_asks_for_a_name():
    with pytest.raises(RuntimeError, match='gpu="H100"'):
        tcmm.explain(matrix(2, 2), matrix(2, 2))


def test_printing_shows_the_plan():
    plan = on_h100(matrix(4095, 4095), matrix(4095, 4095))
    shown = [plan.config, plan.reason, " x ".join(map(str, plan.tile)), f"{plan.workspace_bytes:,}"]
    assert all(part in str(plan) for part in shown)


@pytest.mark.parametrize("config", configurations(), ids=lambda config: config.name)
def test_each_configuration_can_be_forced(config):
    for dtype in config.dtypes:
        a = matrix(64, 8, 8, dtype=dtype)
        plan = on_h100(a, a, kernel=config.name, precision=config.precision)
        assert plan.kernel == config.family
        # On a plain product, a specialised configuration forces only its family.
        is_specialised = "gated" in config.name or config.name in {*FUSED_ONLY, *FP8}
        assert plan.config == config.name or is_specialised


def test_an_empty_product_has_a_plan_whatever_its_other_sizes():
    plan = on_h100(matrix(0, 2**22, 8), matrix(0, 8, 2**25))
    assert (plan.workspace_bytes, plan.reason) == (0, "the output is empty, so nothing runs")


@pytest.mark.parametrize(("m", "k"), [(0, 512), (512, 0)])
def test_every_configuration_plans_a_product_with_no_work(m, k):
    for config in (config for config in configurations() if config.dtypes):
        dtype = config.dtypes[0]
        a, b = matrix(m, k, dtype=dtype), matrix(k, 512, dtype=dtype)
        precision = config.precision or None
        assert on_h100(a, b, kernel=config.name, precision=precision).workspace_bytes == 0


def test_the_epilogue_changes_the_plan():
    x, weight = matrix(4096, 4096), matrix(4096, 4096)
    assert "gated" in on_h100(x, weight.T, up=weight.T).config
    two_passes = on_h100(x.float(), weight.float().T, up=weight.float().T, batch_invariant=True)
    assert two_passes.workspace_bytes == 4096 * 4096 * 4
    assert "one after the other" in two_passes.reason
    assert "only the epilogue runs" in on_h100(x, weight, c=x, alpha=0).reason
    wide = x.double()
    assert on_h100(wide, wide, bias=wide[0], activation="gelu").kernel == "cublas"


def test_a_bad_epilogue_raises_as_the_call_would():
    x = matrix(8, 8)
    with pytest.raises(RuntimeError, match="must broadcast"):
        on_h100(x, x, bias=matrix(7))
    with pytest.raises(RuntimeError, match="unknown activation"):
        on_h100(x, x, activation="swish")
    with pytest.raises(TypeError, match="bias or c"):
        on_h100(x, x, bias=x[0], c=x)


def test_a_lazy_conjugate_counts_as_a_copy_that_is_not_expanded():
    a = matrix(512, 256, dtype=torch.complex64)
    plan = on_h100(a.mH.expand(7, 256, 512), matrix(7, 512, 64, dtype=torch.complex64))
    assert plan.copies == ("a",)
    assert a.nbytes <= plan.workspace_bytes < 2 * a.nbytes


@pytest.mark.parametrize(
    ("shape", "dtype", "words"),
    [
        ((4096, 4096), torch.bfloat16, "tensor cores"),
        ((4095, 4095), torch.bfloat16, "is copied since it is not aligned"),
        ((4096, 4096), torch.float32, "ieee float32 needs CUDA cores"),
        ((100000, 4, 4), torch.float32, "too small or thin"),
    ],
)
def test_the_reason_names_a_cause(shape, dtype, words):
    a = matrix(*shape, dtype=dtype)
    assert words in on_h100(a, a).reason


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_pytorchs_setting_can_forbid_a_split_of_k(dtype):
    settings, name = torch.backends.cuda.matmul, f"allow_{dtype}_reduced_precision_reduction"
    x = matrix(16, 4096, dtype=torch.float16 if dtype == "fp16" else torch.bfloat16)
    weight = x.new_empty(1024, 4096)
    assert on_h100(x, weight.T).split_k > 1
    setattr(settings, name, (False, False))
    try:
        assert on_h100(x, weight.T).split_k == 1
        assert on_h100(x.new_empty(2, 2**24), x.new_empty(2**24, 1)).split_k == 1
        assert on_h100(x.new_empty(2**24), x.new_empty(2**24)).split_k > 1, "as PyTorch's dot"
        assert "rules out" not in on_h100(x, weight.T, kernel="cublas").reason
        assert on_h100(x.float(), weight.float().T).split_k > 1
    finally:
        setattr(settings, name, True)


def test_k_is_cut_into_segments_only_where_accuracy_gains():
    def is_cut(m, n, k, dtype):
        return "segments" in on_h100(matrix(m, k, dtype=dtype), matrix(k, n, dtype=dtype)).reason

    assert is_cut(32, 32, 2**26, torch.float32) and is_cut(32, 32, 2**26, torch.bfloat16)
    assert not is_cut(1, 1, 2**24, torch.float32)  # Its terms are dealt out to many threads
    assert not is_cut(1, 1, 2**24, torch.float64)
    assert not is_cut(4096, 768, 2**17, torch.bfloat16)
