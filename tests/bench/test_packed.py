"""Runs the `packed` group on the CPU, with every size shrunk."""

from dataclasses import replace

import pytest

from bench import call_lists, suites
from bench.measurements import packed, workloads
from bench.method import inputs
from bench.projections import PROJECTIONS

RANGES = [
    (call_lists.int4_decode, {"int4"}, 1, 16),
    (call_lists.int4_batch, {"int4"}, 32, 128),
    (call_lists.int4_prefill, {"int4"}, 256, 8192),
    (call_lists.eight_bit_decode, {"int8", "fp8"}, 1, 16),
]


def shrink(monkeypatch):
    def measure(call, *others):
        return packed.measure_packed(replace(call, m=call.m % 4 + 1, n=24, k=160), *others)

    monkeypatch.setattr(suites, "measure_packed", measure)
    monkeypatch.setattr(packed, "ROTATION_BYTES", 30_000)
    sizes = workloads.sizes(32, 48, 2, 1) | {"vocab_size": 67, "num_key_value_heads": 1}
    monkeypatch.setitem(workloads.CONFIGS, "llama-8", workloads.CONFIGS["llama-8"] | sizes)


@pytest.fixture(autouse=True)
def _shrunk(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    shrink(monkeypatch)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("listed", "formats", "fewest", "most"), RANGES)
def test_a_suite_has_every_projection_and_form(listed, formats, fewest, most, seed):
    calls = listed(seed)
    assert calls == listed(seed) != listed(seed + 1)
    assert {(call.n, call.k) for call in calls} == set(PROJECTIONS)
    assert {call.format for call in calls} == formats
    assert all(fewest <= call.m <= most for call in calls)
    assert any(call.m % 2 and call.m > 1 for call in calls)
    assert {call.group_size for call in calls} == {32, 64, 128, None}
    assert sum(call.group_size == 128 for call in calls) > len(calls) / 2
    assert {call.dtype for call in calls} == {"bfloat16", "float16"}
    assert {call.bias for call in calls} == {False, True}


def test_every_form_is_checked_and_timed(bench):
    status, rows = bench("int4-batch", "8-bit-decode", "--no-charts")
    assert (status, {row.error for row in rows}) == (0, {""})
    assert {tuple(row.seconds) for row in rows} == {("tcmm", "F.linear")}


def test_each_side_rotates_through_enough_weights_of_its_own(bench, monkeypatch):
    def time(card, calls, budget):
        ours = [call.args[1] for call in calls["tcmm"]]
        theirs = [call.args[1] for call in calls["F.linear"]]
        assert len(ours) > inputs.MOST_SETS
        for weights in [w.codes for w in ours], theirs:
            distinct = {weight.data_ptr(): weight.nbytes for weight in weights}
            assert sum(distinct.values()) > 0.7 * packed.ROTATION_BYTES
        return dict.fromkeys(calls, 1.0)

    monkeypatch.setattr(packed, "time_in_graphs", time)
    monkeypatch.setattr(packed, "ROTATION_BYTES", 200_000)
    _, rows = bench("int4-decode", "--match=/128 16x14336x4096$", "--no-charts")
    assert [row.error for row in rows] == [""]


def test_a_misplaced_scale_is_never_timed(bench, monkeypatch):
    def wrong(x, weight, *others, packed_linear=packed.packed_linear, **options):
        return packed_linear(x, weight._replace(scales=weight.scales.flip(1)), *others, **options)

    monkeypatch.setattr(packed, "packed_linear", wrong)
    _, rows = bench("int4-decode", "--match=/128 16x14336x4096$", "--no-charts")
    assert [(row.error.partition(":")[0], row.seconds) for row in rows] == [
        ("WrongResultError", {})
    ]


def test_only_our_llama_is_quantized_and_it_keeps_its_head(bench, compiles):
    pytest.importorskip("transformers")
    status, (row,) = bench("int4-llama", "--match=decode 1,", "--jobs=0", "--no-charts")
    assert (status, list(row.seconds)) == (0, ["tcmm", "torch.compile"])
    assert [call.keywords.get("backend") for call in compiles] == ["tcmm", None]
    graphs = ["".join(call.graphs) for call in compiles]
    counts = [(code.count("tcmm._packed_product"), code.count("nn.linear(")) for code in graphs]
    assert counts == [(7, 1), (0, 8)]
