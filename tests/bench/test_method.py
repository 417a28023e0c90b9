"""The parts of the benchmark that decide whether a figure can be trusted."""

import pytest
import torch

from bench.measurements.models import is_cublas_product
from bench.method import timing
from bench.method.check import WrongResultError, check_product, require_near
from bench.method.inputs import operand_sets
from bench.report.results import Results, Row, summarize
from bench.shapes import LAYOUTS, Shape, sweep


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("batch", [1, 3])
def test_operands_have_their_layout_and_are_aligned_and_distinct(layout, batch):
    sets = operand_sets(Shape("float16", layout, batch, 5, 7, 3), "cpu")
    for a, b in sets:
        assert (a.shape[-2:], b.shape[-2:]) == ((5, 3), (3, 7))
        for operand, letter in zip((a, b), layout, strict=True):
            assert (operand.mT if letter == "T" else operand).is_contiguous()
            assert operand.storage_offset() * operand.itemsize % 512 == 0
    assert len({operand.data_ptr() for pair in sets for operand in pair}) == 2 * 48


def test_large_inputs_rotate_through_160_megabytes():
    assert len(operand_sets(Shape("bfloat16", "NN", 1, 4096, 4096, 4096), "meta")) == 3


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int32"])
@pytest.mark.parametrize("batch", [1, 300])
def test_the_check_passes_a_right_product_and_catches_a_dropped_term(dtype, batch):
    a, b = operand_sets(Shape(dtype, "NT", batch, 30, 26, 33), "cpu")[0]
    check_product(a @ b, a, b)
    with pytest.raises(WrongResultError):
        check_product(a[..., :-1] @ b[..., :-1, :], a, b)


@pytest.mark.parametrize("spoiled", [(77, slice(None)), (slice(None), 77), (-1, -1)])
def test_the_check_sees_any_bad_row_or_column(spoiled):
    a, b = torch.randn(200, 8), torch.randn(8, 200)
    result = a @ b
    result[spoiled] = torch.nan
    with pytest.raises(WrongResultError):
        check_product(result, a, b)


def test_each_gradient_is_compared_alone_unless_it_is_only_rounding():
    theirs = {"large": torch.full((9,), 1e3), "small": torch.ones(9), "zero": torch.zeros(9)}
    assert require_near(theirs | {"zero": torch.full((9,), 1e-4)}, theirs, 0.1) < 0.01
    for wrong in (1.2, torch.nan):
        with pytest.raises(WrongResultError, match="small"):
            require_near(theirs | {"small": torch.full((9,), wrong)}, theirs, 0.1)


def test_a_falling_clock_favours_neither_candidate():
    def slowing_stopwatch(calls):
        return [call() * (1 + 0.01 * turn) for turn, call in enumerate(calls)]

    medians = timing.alternate(slowing_stopwatch, {"x": lambda: 1, "y": lambda: 1}, budget=21)
    assert medians["x"] == pytest.approx(medians["y"])


def test_a_graph_rotates_through_every_set_and_reports_one_call(card):
    card.capture = lambda calls: lambda: sum(call() for call in calls)
    card.seconds = lambda calls: [call() for call in calls]
    calls = [lambda cost=cost: cost for cost in (1e-5, 2e-5, 6e-5)]
    assert timing.time_in_graphs(card, {"x": calls}, budget=0.1) == {"x": pytest.approx(3e-5)}


def test_the_sweep_is_seeded_and_half_aligned():
    shapes = sweep(1)
    assert shapes == sweep(1) != sweep(2)
    assert len(shapes) == 300
    assert all(1 <= side <= 16384 for s in shapes for side in (s.m, s.n, s.k))
    assert all(s.m % 64 == s.n % 64 == s.k % 64 == 0 for s in shapes[1::2])


def test_failed_rows_and_those_on_cublas_do_not_count(tmp_path):
    rows = [
        Row("s", "fast", {"tcmm": 1, "torch": 8}),
        Row("s", "slow", {"tcmm": 2, "torch": 1}),
        Row("s", "handed over", {"tcmm": 1, "torch": 100}, family="cublas"),
        Row("s", "wrong", {"tcmm": 1, "torch": 100}, error="wrong"),
    ]
    Results({}, {}, rows=rows).save(tmp_path / "run.json")
    (summary,) = summarize(Results.load(tmp_path / "run.json").rows)
    assert (summary.counted, summary.worst, summary.worst_row) == (2, 0.5, "slow")
    assert (summary.geomean, summary.share_tied_or_ahead) == (pytest.approx(2), 0.5)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT", True),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize128x128x8", True),
        ("void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_tn_align1>", True),
        ("void tcmm::wgmma::gemm<128, 256>()", False),
        ("fmha_cutlassB_f32_aligned_64x64_k64_sm80(cutlass::gemm::GemmShape)", False),
    ],
)
def test_cublas_products_are_told_from_attention_and_ours(kernel, expected):
    assert is_cublas_product(kernel) == expected


def test_a_small_budget_shortens_the_graphs(card):
    lengths = []
    card.capture = lambda calls: lengths.append(len(calls))
    card.seconds = lambda calls: [2**-13] * len(calls)
    for budget in (0.15, 0.006, 0):
        timing.time_in_graphs(card, {"x": [None]}, budget)
    assert lengths == [17, 9, 4]
