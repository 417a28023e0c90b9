"""Runs the `compiled` group on the CPU, with every size shrunk."""

import fcntl
import gc
import os
from dataclasses import replace

import pytest
from torch._dynamo.utils import counters
from torch._inductor.runtime.benchmarking import benchmarker

import torch_tcmm
from bench import suites
from bench.measurements import compiled, models, programs, workloads
from bench.method import cold
from bench.report.results import Row
from bench.report.table import format_summary

pytest.importorskip("matplotlib")

CANDIDATES = ["tcmm", "torch.compile"]


@pytest.fixture(autouse=True)
def caches(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))


@pytest.fixture(autouse=True)
def tiny_heads(monkeypatch):
    monkeypatch.setattr(suites, "CrossEntropy", lambda *_: programs.CrossEntropy(9, 16, 67))
    monkeypatch.setattr(suites.Draws, "heads", lambda *_: [])


@pytest.fixture
def tiny_models(monkeypatch):
    pytest.importorskip("transformers")
    for name, config in workloads.CONFIGS.items():
        tiny = workloads.sizes(16, 16, 2, 1) | {"vocab_size": 67, "image_size": 32}
        heads = {"num_key_value_heads": 1, "head_dim": 8} if "model_type" in config else {}
        monkeypatch.setitem(workloads.CONFIGS, name, config | tiny | heads)

    def shrink(kind, **sizes):
        start = kind.start
        monkeypatch.setattr(kind, "start", lambda self, at: start(replace(self, **sizes), at))

    shrink(workloads.Training, batch=2, length=8)
    shrink(programs.BertInference, batch=2, length=8)
    monkeypatch.setattr(models, "LOSS_STEPS", 3)


@pytest.mark.usefixtures("tiny_models")
def test_each_model_is_one_graph_with_no_mask_and_is_let_go(bench, compiles):
    status, rows = bench("compiled-models", "compiled-others", "--jobs=0", "--no-charts")
    assert [row.error for row in rows] == [""] * 10
    assert status == 0
    for row, ours, stock in zip(rows, compiles[::2], compiles[1::2], strict=True):
        assert list(row.seconds) == CANDIDATES
        assert list(row.figures) == ["largest gap %", *(f"peak GB {name}" for name in CANDIDATES)]
        assert (ours.keywords["backend"], stock.keywords) == ("tcmm", {"dynamic": False})
        (graph,) = ours.graphs
        assert "attn_mask = None" in graph
        if "cross_entropy" in graph:
            assert ours.outputs == [2 if row.label.endswith("with logits") else 1]
    gc.collect()
    assert [weight for call in compiles for weight in call.weights if weight() is not None] == []


@pytest.mark.usefixtures("tiny_models")
def test_max_autotune_is_a_further_peer_and_options_reach_the_backend(bench, compiles):
    _, rows = bench(
        "compiled-models", "--match=BERT|decode", "--compile", "--kernel=wmma", "--jobs=0"
    )
    assert [list(row.seconds) for row in rows] == [[*CANDIDATES, "max-autotune"]] * 2
    assert compiles[0].keywords["options"] == {"tcmm.kernel": "wmma"}
    modes = [call.keywords["mode"] for call in compiles[2::3]]
    assert modes == ["max-autotune", "max-autotune-no-cudagraphs"]


@pytest.mark.usefixtures("tiny_models")
def test_the_loss_is_tracked_on_both_backends(bench, compiles, tmp_path):
    status, (row,) = bench("compiled-loss", "--match=gpt2", "--jobs=0")
    assert (status, list(row.curves), row.figures["largest gap %"]) == (0, CANDIDATES, 0)
    assert [len(call.graphs) for call in compiles] == [1, 1]
    assert (tmp_path / "loss.png").exists()


@pytest.mark.usefixtures("compiles")
@pytest.mark.parametrize("spoiled", ["loss", "gradient of weight"])
def test_a_wrong_cross_entropy_is_never_timed(bench, monkeypatch, spoiled):
    def wrong(x, weight, target):
        if spoiled == "loss":
            return programs.stock_cross_entropy(x, weight, target) + 0.2
        weight = weight.clone()
        weight.register_hook(lambda grad: 1.05 * grad)
        return programs.stock_cross_entropy(x, weight, target)

    monkeypatch.setattr(torch_tcmm, "linear_cross_entropy", wrong)
    status, (row, _) = bench("cross-entropy", "--jobs=0", "--no-charts")
    assert (status, row.seconds) == (1, {})
    assert row.error.startswith(f"WrongResultError: the {spoiled} differs")


@pytest.mark.slow
def test_another_process_compiles_and_this_one_finds_its_cache(bench, tmp_path):
    counters.clear()
    status, (row, _) = bench("cross-entropy", "--no-charts")
    assert (status, list(row.seconds)) == (0, CANDIDATES)
    assert "compile s torch.compile" in row.figures
    assert counters["inductor"]["fxgraph_cache_hit"] > 0
    assert counters["inductor"]["fxgraph_cache_miss"] == 0
    assert os.environ["TORCHINDUCTOR_CACHE_DIR"] == str(tmp_path)


def test_only_chosen_rows_are_compiled_and_the_loss_spares_full_caches(card, monkeypatch):
    asked = []
    monkeypatch.setattr(compiled, "compile_side_by_side", lambda jobs, *_: asked.append(list(jobs)))
    label = "gpt2 autocast 16x1024"
    ours, stock = (cold.cache_folder(label, name) for name in CANDIDATES)
    stock.mkdir(parents=True)
    (stock / cold.SECONDS_FILE).write_text("1")
    for name in ("compiled-models", "compiled-loss"):
        suites.compiled_suites(1)[name].prepare([label], card, suites.Settings())
    assert asked == [[stock, ours], [ours]]

    asked.clear()
    suites.compiled_suites(1)["compiled-models"].prepare(
        [label], card, suites.Settings(compile=True)
    )
    assert asked == [[stock, ours], [cold.cache_folder(label, compiled.AUTOTUNED)]]


def test_inductor_times_its_kernels_under_a_lock(monkeypatch, tmp_path):
    def is_locked():
        with (tmp_path / "lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    monkeypatch.setitem(vars(benchmarker), "benchmark_gpu", lambda call, **_: call())
    waits = cold.tune_in_turns(tmp_path / "lock")
    assert benchmarker.benchmark(is_locked, device="cuda")
    assert (is_locked(), len(waits)) == (False, 1)


def test_memory_and_compile_time_are_judged_by_the_worst_row():
    def row(peak, compiling):
        figures = {"peak GB tcmm": peak, "compile s tcmm": compiling}
        figures |= {"peak GB torch.compile": 1, "compile s torch.compile": 1}
        return Row(seconds=dict.fromkeys(CANDIDATES, 1), figures=figures)

    suite = suites.compiled_suites(1)["compiled-models"]
    summary = format_summary("", suite, [row(0.5, 1.3), row(0.9, 1)])
    assert "peak GB at most 0.900 of its (meets 1)" in summary
    assert "compile s at most 1.300 of its (MISSES 1.2)" in summary
