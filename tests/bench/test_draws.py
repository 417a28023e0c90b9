"""The rows of the `calls` group, and the cases of the fit that are drawn in the same way."""

import pytest

from bench import call_lists, draws, suites
from bench.calibrate import cases


def labels(seed):
    return {name: [row[0] for row in s.rows] for name, s in suites.call_suites(seed).items()}


def test_every_suite_of_products_draws_from_the_seed():
    first, second = labels(1), labels(2)
    assert first == labels(1)
    same = {name for name in first if first[name] == second[name]}
    assert same <= {"encoders-fp32", "encoders-tf32", "host-shapes"}
    assert call_lists.many_shapes(1) != call_lists.many_shapes(2)


def test_the_inputs_that_were_slow_are_fixed_rows():
    assert {label for rows in labels(5).values() for label in rows} >= {
        *(f"matmul bfloat16 NT {m}x4096x4096" for m in (136, 200, 256, 320, 384)),
        "matmul bfloat16 NT 200x4096x14336",
        "linear float32 NT 8192x3072x768 tf32",
        "linear float64 NT 8192x3072x16",
        "addmm_ bfloat16 NT 8192x4096x1024",
        "addmm_ bfloat16 TN 24x6744x80",
        "linear float32 NT 8192x768x768",
        "matmul float32 NT 16384x64x4096",
        "matmul float32 NN 262144x16x16",
        "dot float32 NN 1x1x16777216",
        "matvec float32 NN 16x1x1000000",
        "matmul float32 NN 4096x64x1x64",
        "broadcast float64 NN 256x4x4x4",
        "matmul float32 NN 4096x4096x4096 bf16x6 kernel-3d",
        "matmul float32 NN 4096x4096x4096 fp16x3 softmax",
        "bfloat16 Mx256x256, 1000 values of M",
        "matmul complex64 NN 1000000x2x2x2",
    }


def test_serving_batches_have_real_widths_and_many_are_ragged():
    source = draws.Draws("test", 1, "bfloat16")
    shapes = [source.serving_batch().shape for _ in range(100)]
    assert all(129 <= s.m <= 1024 and (s.n, s.k) in draws.WEIGHTS for s in shapes)
    assert sum(s.m % 64 != 0 for s in shapes) > 50


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "complex64"])
def test_a_sweep_has_every_kind_of_call_and_none_is_large(dtype):
    calls = call_lists.sweep_calls(3, dtype)
    assert len(calls) == 150
    kinds = {"linear", "dgrad", "wgrad", "addmm_", "matmul", "matvec", "vecmat", "dot"}
    assert {call.form for call in calls} >= kinds
    assert all(call.shape.batch > 1 for call in calls if call.form == "matmul")
    assert max(call.bytes_moved for call in calls) <= 5e8
    assert max(call.flops for call in calls) <= draws.RATES[dtype] * 5e-4


def test_cross_entropy_draws_real_heads_and_odd_counts_of_tokens():
    first, second = (draws.Draws("heads", seed, "bfloat16").heads(6) for seed in (1, 2))
    assert first != second
    for tokens, width, vocabulary in first + second:
        assert (width, vocabulary) in draws.HEADS.values()
        assert 768 <= width <= 2048
        assert 4096 <= tokens <= draws.MOST_LOGITS // vocabulary + 256
    assert sum(tokens % 2 for tokens, *_ in first) >= 3


def test_the_fit_sees_the_same_kinds_of_call():
    drawn = list(cases.draw(21))
    assert all(len(case) == 7 and min(case[2:6]) >= 1 for case in drawn)
    forms = {(dtype, form) for dtype, *_, form in drawn}
    assert forms >= {("float32", "tf32"), ("bfloat16", "residual"), ("bfloat16", "wide")}
    dots = {dtype for dtype, _, batch, m, n, k, _ in drawn if batch == m == n == 1 and k >= 2**18}
    assert dots == {"bfloat16", "float32", "float64"}
