"""Runs the `float8` group on the CPU, with every size shrunk."""

from dataclasses import replace

import pytest
import torch

from bench import call_lists, draws, suites
from bench.measurements import fp8_accuracy, fp8_layers, fp8_loss, programs, scaled, workloads
from bench.scalings import USUAL_SCALINGS


def scaled_mm_as_on_cuda(a, b, scale_a, scale_b, bias=None, *, out_dtype, use_fast_accum):
    """Has the rules of torch._scaled_mm on an H100. On the CPU that takes only tensor scales."""
    (m, k), n = a.shape, b.shape[1]
    assert (a.stride(), b.stride(), k % 16, n % 16) == ((k, 1), (1, k), 0, 0)
    if scale_a.shape[1] == 1:
        assert (scale_a.shape, scale_b.shape) in (((1, 1), (1, 1)), ((m, 1), (1, n)))
        assert scale_a.is_contiguous() and scale_b.is_contiguous()
    else:
        assert (scale_a.shape, scale_a.stride()) == ((m, k // 128), (1, m))
        assert (scale_b.shape, scale_b.stride()) in (
            ((k // 128, n // 128), (1, k // 128)),
            ((k // 128, n), (n, 1)),
        )
        assert (m % 4, k % 512, use_fast_accum) == (0, 0, False)

    def real(x, scale):
        tile = torch.ones(len(x) // len(scale), x.shape[1] // scale.shape[1])
        return x.float() * torch.kron(scale.flatten().view(scale.shape), tile)

    return (real(a, scale_a) @ real(b, scale_b) + (0 if bias is None else bias)).to(out_dtype)


def shrink(monkeypatch):
    def tiny(call):
        return replace(call, m=call.m % 4 + 4, n=256, k=512)

    def layer(layer, *others):
        return fp8_layers.measure_fp8_layer(replace(layer, tokens=9, n=24, k=16), *others)

    def start(self, device, start=workloads.Training.start):
        return start(replace(self, batch=2, length=8), device)

    patch = monkeypatch.setattr
    patch(torch, "_scaled_mm", scaled_mm_as_on_cuda)
    patch(suites, "measure_scaled", lambda call, *rest: scaled.measure_scaled(tiny(call), *rest))
    patch(suites, "measure_sums", lambda d, call, *rest: scaled.measure_sums(d, tiny(call), *rest))
    patch(suites, "measure_fp8_layer", layer)
    for size in ("SIDE", "DEPTH", "LONG_DEPTH"):
        patch(fp8_accuracy, size, 256)
    patch(fp8_loss, "STEPS", 3)
    patch(programs.Fp8Training, "start", start)
    sizes = workloads.sizes(16, 16, 2, 1) | {"vocab_size": 67, "num_key_value_heads": 1}
    for name in ("qwen3-small", "qwen3-4096"):
        monkeypatch.setitem(workloads.CONFIGS, name, workloads.CONFIGS[name] | sizes)


@pytest.fixture(autouse=True)
def _shrunk(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    shrink(monkeypatch)


@pytest.mark.parametrize("seed", range(4))
def test_drawn_products_suit_the_peer_and_some_are_ragged(seed):
    lists = call_lists.large_fp8, call_lists.decoding_fp8, call_lists.other_fp8
    large, decoding, other = (calls(seed) for calls in lists)
    assert all(calls(seed) != calls(seed + 1) for calls in lists)
    for call in large + decoding + other:
        assert (call.n % 128, call.k % 512) == (0, 0)
        if call.scaling in ("block", "1x128"):
            assert (call.m % 4, call.fast, call.bias) == (0, False, False)
    for calls, fewest, most in (large, 2048, 16384), (decoding, 1, 128):
        assert all(fewest <= call.m <= most for call in calls)
        assert {call.scaling for call in calls} == set(USUAL_SCALINGS)
        assert any(call.m % 2 and call.m > 1 for call in calls)


def test_drawn_layers_are_real_and_on_their_side_of_the_target():
    wide, smaller = call_lists.wide_layers(1), call_lists.smaller_layers(1)
    assert all((layer.n, layer.k) in draws.WEIGHTS for layer in wide[6:] + smaller[8:])
    assert all(min(x.n, x.k) >= 4096 and 2048 <= x.tokens <= 16384 for x in wide)
    assert all(min(x.n, x.k) <= 3072 or x.tokens <= 2048 for x in smaller)


def test_every_kind_of_product_is_timed_beside_pytorchs(bench):
    match = "--match=4096x7168x2048| [14]x4096x4096"
    status, rows = bench("fp8", "fp8-other", "fp8-decode", match, "--no-charts")
    assert (status, [row.error for row in rows]) == (0, [""] * len(rows))
    words = {word for row in rows for word in row.label.split()}
    assert words >= {*USUAL_SCALINGS, "1x128", "bias", "fast", "e5m2"}
    for row in rows:
        assert list(row.seconds) == ["tcmm", "_scaled_mm"]
        assert all(1e-3 < error < 3e-3 for error in row.figures.values())


def test_a_misplaced_scale_is_never_timed(bench, monkeypatch):
    def wrong(a, b, scale_a, scale_b, bias, scaled_mm=torch.ops.tcmm.scaled_mm, **options):
        return scaled_mm(a, b, scale_a, scale_b.flip(1), bias, **options)

    monkeypatch.setattr(torch.ops.tcmm, "scaled_mm", wrong)
    _, rows = bench("fp8", "--match=(row|block) 8192x14336x4096", "--no-charts")
    assert [row.error.partition(":")[0] for row in rows] == ["WrongResultError"] * 2


def test_a_layer_gets_the_option_and_its_gradients_are_checked(bench, monkeypatch):
    def linear(x, weight, bias=None, *, precision):
        assert precision == "fp8"
        if bias is not None:
            weight.register_hook(lambda grad: 1.1 * grad)
        return torch.nn.functional.linear(x, weight, bias)

    arguments = "fp8-layers", "--match=(4096|16384)x4096x4096", "--no-charts"
    status, rows = bench(*arguments)
    assert (status, [row.counts for row in rows]) == (0, [True] * 2)
    monkeypatch.setattr(torch.ops.tcmm, "linear", linear)
    _, (with_bias, without) = bench(*arguments)
    assert with_bias.error.startswith("WrongResultError: the dw differs")
    assert without.error == ""


def test_only_fine_scales_spare_the_lines_beside_outliers(bench):
    match = "--match=normal dx|rows x1e5 output|channels x1e5 dw"
    status, (normal, *outliers) = bench("fp8-accuracy", match, "--no-charts")
    assert status == 0
    assert normal.figures["bf16"] < 2e-3
    assert all(0.03 < normal.figures[name] < 0.04 for name in (*USUAL_SCALINGS, "128x128"))
    for row in outliers:
        line = {name: row.figures[f"{name} median line"] for name in ("1x128", "128x128", "tensor")}
        assert line["1x128"] < 0.05 < 0.1 < min(line["128x128"], line["tensor"])


def test_fast_sums_are_measured_where_the_peer_has_them(bench):
    status, (tensor, block) = bench("fp8-sums", "--match=positive.*x1024", "--no-charts")
    assert (status, list(block.figures)) == (0, ["tcmm", "_scaled_mm"])
    assert list(tensor.figures) == [*block.figures, "tcmm fast", "_scaled_mm fast"]


def test_the_models_get_the_option_and_the_loss_has_its_own_chart(bench, compiles, tmp_path):
    pytest.importorskip("transformers")
    pytest.importorskip("matplotlib")
    status, (step, loss) = bench("fp8-training", "fp8-loss", "--jobs=0")
    assert (status, list(step.seconds)) == (0, ["tcmm", "torch.compile"])
    assert [call.keywords.get("options") for call in compiles] == [{"tcmm.precision": "fp8"}, None]
    assert loss.curves["tcmm"] == pytest.approx(loss.curves["bf16"], rel=1e-2)
    assert {path.name for path in tmp_path.glob("*.png")} == {"speed.png", "fp8-loss.png"}
