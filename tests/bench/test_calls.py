"""Runs the `calls` group on the CPU, with every size shrunk."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import torch_tcmm
from bench import call_lists, suites
from bench.calls import FORMS, ProductCall, layer
from bench.measurements import encoders, workloads
from bench.measurements.overridden import measure_call
from bench.measurements.settings import Settings
from bench.method.check import WrongResultError
from bench.shapes import Shape

pytest.importorskip("matplotlib")

TINY_ENCODER = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}


def shrunk(call):
    sizes = {side: min(getattr(call.shape, side), 26) for side in "mnk"}
    return replace(call, shape=replace(call.shape, batch=min(call.shape.batch, 3), **sizes))


@pytest.fixture(autouse=True)
def recorded(monkeypatch):
    """Stands in for what exists only on CUDA, and returns the product that `record` will show."""
    plan = torch_tcmm.explain(torch.empty(64, 64), torch.empty(64, 64), gpu="H100")
    product = SimpleNamespace(plan=plan, reason="planted", count=1)
    monkeypatch.setattr(torch_tcmm, "record", lambda: nullcontext([product]))
    wide = replace(FORMS["wide"], function=lambda a, b: a.float() @ b.float())
    monkeypatch.setitem(FORMS, "wide", wide)
    monkeypatch.setattr(suites, "measure_call", lambda call, *r: measure_call(shrunk(call), *r))
    monkeypatch.setattr(call_lists, "SWEEP_CALLS", 17)
    monkeypatch.setattr(call_lists, "DISTINCT_SHAPES", 5)
    return product


def test_the_suites_of_products_run_and_are_drawn(bench, recorded, tmp_path, capsys):
    status, rows = bench("calls", "--match=^(?!BERT|ViT)")
    assert [(row.label, row.error) for row in rows if row.error] == []
    assert status == 0
    assert {row.label.split()[0] for row in rows} >= set(FORMS)
    assert all(row.ratio > 0 and row.config.startswith(recorded.plan.config) for row in rows)
    sweeps = {f"sweep-{kind}.png" for kind in ("bf16", "fp32", "tf32", "fp64", "complex64")}
    assert {path.name for path in tmp_path.glob("*.png")} == {"speed.png", *sweeps}
    printed = capsys.readouterr().out
    assert printed.count("reach 0.95") == 5
    assert "error at most 1.00 of cuBLAS's (meets 1.1)" in printed


def test_a_call_left_to_pytorch_counts_only_in_a_sweep(bench, recorded, capsys):
    recorded.plan = None
    _, rows = bench("layers-tf32", "sweep-fp64", "--no-charts")
    assert {(row.suite, row.counts) for row in rows} == {
        ("layers-tf32", False),
        ("sweep-fp64", True),
    }
    printed = capsys.readouterr().out
    assert "PyTorch: planted (not counted)" in printed
    assert "17 of 17 left to PyTorch" in printed


def test_only_tcmm_is_captured_under_the_override_and_both_in_tf32(card, monkeypatch):
    active, captures = [], []

    @contextmanager
    def override(**options):
        active.append(options)
        yield
        active.pop()

    def capture(calls):
        captures.append((list(active), torch.backends.cuda.matmul.fp32_precision))
        return calls[0]

    monkeypatch.setattr(torch_tcmm, "override", override)
    card.capture = capture
    before = torch.backends.cuda.matmul.fp32_precision
    for precision in ("tf32", "fp16x3"):
        measure_call(layer("float32", 4, 4, 4, precision)[0], card, Settings())
    assert captures == [
        ([{"precision": None}], "tf32"),
        ([], "tf32"),
        ([{"precision": "fp16x3"}], before),
        ([], before),
    ]


@pytest.mark.parametrize(
    ("form", "dtype", "data", "wrong"),
    [
        ("linear", "bfloat16", "normal", lambda x, weight, bias: x @ weight.T),
        ("addmm_", "float64", "normal", lambda c, a, b: c.addmm_(a, b, beta=0)),
        ("matmul", "complex64", "normal", lambda a, b: a.conj() @ b),
        ("matmul", "float32", "peaked", lambda a, b: a.half().float() @ b),
        ("matmul", "float32", "kernel-3d", lambda a, b: (a @ b).clamp(min=1e-20)),
    ],
)
def test_a_wrong_result_is_never_timed(card, monkeypatch, form, dtype, data, wrong):
    monkeypatch.setitem(FORMS, form, replace(FORMS[form], direct=wrong))
    with pytest.raises(WrongResultError):
        measure_call(
            ProductCall(form, Shape(dtype, "NT", 1, 40, 40, 40), data=data), card, Settings()
        )


def test_a_tf32_error_past_the_limit_is_a_miss(bench, monkeypatch, capsys):
    coarse = replace(FORMS["dgrad"], direct=lambda a, b: a.half().float() @ b)
    monkeypatch.setitem(FORMS, "dgrad", coarse)
    status, rows = bench("layers-tf32", "--match=dgrad", "--no-charts")
    assert status == 0
    assert all(row.figures["error"] > 100 * row.figures["cuBLAS's error"] for row in rows)
    assert "of cuBLAS's (MISSES 1.1)" in capsys.readouterr().out


def test_a_layers_gradients_have_the_shapes_of_its_input_and_weight():
    _, dgrad, wgrad = (call.shape for call in layer("float32", rows=7, n=5, k=3))
    assert (dgrad.m, dgrad.n, dgrad.k, wgrad.m, wgrad.n, wgrad.k) == (7, 3, 5, 5, 3, 7)


@pytest.fixture
def tiny_encoders(monkeypatch):
    pytest.importorskip("transformers")
    for name, sizes in (("bert", {"vocab_size": 67}), ("vit", {"image_size": 32})):
        monkeypatch.setitem(workloads.CONFIGS, name, workloads.CONFIGS[name] | TINY_ENCODER | sizes)
    tiny = encoders.BertInference(2, 8)
    monkeypatch.setattr(encoders, "BertInference", lambda *_, **__: tiny)


@pytest.mark.usefixtures("tiny_encoders")
def test_the_encoders_run_with_a_compiled_peer(bench, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda model, **_: model)
    status, rows = bench("encoders-fp32", "encoders-tf32", "--compile", "--no-charts")
    assert [row.error + row.peer_error for row in rows] == [""] * 4
    assert status == 0
    for row in rows:
        assert list(row.seconds) == ["tcmm", "torch", "torch.compile"]
        assert row.config == "1 of 1 products on tcmm"


@pytest.mark.usefixtures("tiny_encoders")
def test_an_encoder_that_differs_from_pytorchs_fails(bench, monkeypatch):
    @contextmanager
    def spoiling_override(linear=torch.nn.functional.linear):
        with monkeypatch.context() as patch:
            patch.setattr(torch.nn.functional, "linear", lambda *inputs: -9 * linear(*inputs))
            yield

    monkeypatch.setattr(torch_tcmm, "override", spoiling_override)
    _, rows = bench("encoders-fp32", "--no-charts")
    assert [row.error.partition(":")[0] for row in rows] == ["WrongResultError"] * 2
