"""Runs the benchmark's command on the CPU, with every size shrunk."""

import functools
import gc
import weakref
from dataclasses import replace

import pytest
import torch

from bench.measurements import accuracy, models, products, workloads

pytest.importorskip("matplotlib")

TINY_MODEL = {"vocab_size": 67, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}


@pytest.fixture
def tiny_models(monkeypatch):
    pytest.importorskip("transformers")
    llama = {**TINY_MODEL, "intermediate_size": 16, "num_key_value_heads": 1}
    monkeypatch.setattr(
        workloads, "CONFIGS", {"gpt2": workloads.GPT2_124M | TINY_MODEL, "llama": llama}
    )
    monkeypatch.setattr(
        workloads.Training,
        "start",
        lambda self, device, start=workloads.Training.start: start(replace(self, length=8), device),
    )
    monkeypatch.setattr(models, "LOSS_STEPS", 3)


def test_suites_run_in_one_process_and_are_drawn(bench, tmp_path, capsys):
    status, rows = bench("half", "forced", "fused", "host", "sweep", "fp32", "float64")
    assert [row.error for row in rows if row.error] == []
    assert status == 0
    assert {row.family for row in rows if row.suite == "dense-wmma"} == {"wmma"}
    assert all(row.ratio > 0 for row in rows)
    assert {path.name for path in tmp_path.glob("*.png")} == {"speed.png", "sweep.png"}
    assert "reach 0.95" in capsys.readouterr().out


def test_a_shape_of_the_users(bench):
    _, (row,) = bench("--shape=32x24x16", "--dtype=int8", "--layout=NT", "--no-charts")
    assert (row.label, row.flops, row.bytes) == ("int8 NT 32x24x16", 24576, 3968)
    assert list(row.seconds) == ["tcmm", "_int_mm"]


def test_a_failed_row_is_reported_and_the_others_are_kept(bench, monkeypatch, capsys):
    def reject_batches(result, *_):
        assert result.dim() == 2, "planted"

    monkeypatch.setattr(products, "check_product", reject_batches)
    status, rows = bench("batched", "mid", "--no-charts")
    assert status == 1
    assert [(row.suite, row.counts) for row in rows] == [("batched", False), ("mid", True)]
    assert "FAILED: AssertionError: planted" in capsys.readouterr().out


def test_resuming_measures_only_what_is_missing(bench):
    _, before = bench("mid", "--no-charts")
    _, after = bench("mid", "odd", "--resume", "--no-charts")
    assert after[:1] == before
    assert [row.suite for row in after] == ["mid", "odd"]


@pytest.mark.parametrize(
    "arguments", [["densest"], ["--shape=4x0x4"], ["--match=nothing"], ["--jobs=-3"]]
)
def test_bad_arguments_are_named(bench, capsys, arguments):
    with pytest.raises(SystemExit):
        bench(*arguments)
    assert arguments[0].split("=")[-1] in capsys.readouterr().err


def test_errors_are_measured_for_every_mode(bench, monkeypatch):
    monkeypatch.setattr(accuracy, "SIDE", 16)
    _, rows = bench("accuracy", "--match=K=256$", "--no-charts")
    assert len(rows) == len(accuracy.DATA)
    for row in rows:
        assert list(row.figures) == ["cuBLAS", *accuracy.MODES, "cuBLAS in TF32"]
        assert 0 < row.figures["cuBLAS"] < 20


def test_training_suites_check_every_gradient(bench, monkeypatch):
    arguments = "gelu-training", "swiglu-training", "--no-charts"
    status, rows = bench(*arguments)
    assert status == 0
    assert [(list(row.seconds), row.flops // (2 * 32 * 24 * 16)) for row in rows] == [
        (["tcmm", "torch"], 3),
        (["tcmm", "torch"], 6),
    ]

    def with_a_wrong_last_gradient(operator, *inputs, **options):
        inputs[-1].register_hook(lambda grad: 1.25 * grad)
        return operator(*inputs, **options)

    for name in ("linear", "gated_linear"):
        spoiled = functools.partial(with_a_wrong_last_gradient, getattr(torch.ops.tcmm, name))
        monkeypatch.setattr(torch.ops.tcmm, name, spoiled)
    _, rows = bench(*arguments)
    assert [row.error.partition(":")[0] for row in rows] == ["WrongResultError"] * 2


@pytest.mark.usefixtures("tiny_models")
def test_the_compiled_peer_is_one_graph_with_no_mask_and_lets_its_model_go(bench, monkeypatch):
    graphs, weights = [], []

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    def compile_model(model, compile=torch.compile, **options):
        weights.append(weakref.ref(model.lm_head.weight))
        return compile(model, backend=backend, **options)

    monkeypatch.setattr(torch, "compile", compile_model)
    status, rows = bench("gpt2", "llama", "llama-decode", "--compile", "--no-charts")
    assert status == 0
    for row in rows:
        assert list(row.seconds) == ["tcmm", "torch", "torch.compile"]
        assert list(row.figures) == [f"peak GB {name}" for name in row.seconds]
    assert ["attn_mask = None" in code for code in graphs] == [True] * len(rows)
    assert ["is_causal = True" in code for code in graphs] == [True, True, False, False]
    gc.collect()
    assert [weight() for weight in weights] == [None] * len(rows)


def test_a_compiler_that_fails_costs_only_its_own_time(bench, monkeypatch, capsys):
    def broken(*_, **__):
        raise RuntimeError("planted")

    monkeypatch.setattr(torch, "compile", broken)
    status, (row,) = bench("swiglu", "--compile", "--no-charts")
    assert (status, row.counts, list(row.seconds)) == (1, True, ["tcmm", "torch"])
    assert "FAILED: torch.compile: RuntimeError: planted" in capsys.readouterr().out


@pytest.mark.usefixtures("tiny_models")
def test_models_train_decode_and_are_profiled(bench, card, tmp_path):
    def profile_with_a_leftover(call):
        call()
        return [("tcmm::run", 1), ("sgemm", 1)]

    card.kernel_seconds = profile_with_a_leftover
    _, rows = bench("models")
    profiled = [row for row in rows if row.suite == "no-cublas"]
    assert {row.error for row in profiled} == {"cuBLAS still runs ['sgemm']"}
    assert [row.error for row in rows if row.error and row not in profiled] == []
    assert (tmp_path / "loss.png").exists()
