"""`tune` on a real card. No test depends on which candidate is the fastest."""

import json

import pytest
import torch
from torch.nn import functional

import torch_tcmm
from tests.support.reference import expect_equal, product
from tests.support.tensors import normal, small_integers
from torch_tcmm._library import ops
from torch_tcmm.recording import tuner

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:tcmm")]


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "tuning.json"
    ops._unload_tunings()


@pytest.fixture
def rig(monkeypatch):
    """Runs each competitor, but makes the one at a given index the fastest."""

    def rigged(winner):
        def times(runs):
            for run in runs:
                run()
            return [1 if run is runs[winner] else 2 + index for index, run in enumerate(runs)]

        monkeypatch.setattr(tuner, "median_microseconds", times)

    return rigged


def recorded(action, **options):
    with torch_tcmm.record() as products, torch_tcmm.override(**options):
        action()
    return products


def test_every_kind_of_call_is_tuned_and_stays_right(path):
    x, weight = (small_integers(rows, 512, dtype=torch.float16, limit=1) for rows in (200, 768))
    bias, expected = weight[:, 0].clone(), product(x, weight.T)
    unaligned = product(x[:, 1:], x[:, 1:].T)
    layer = torch_tcmm.convert(torch.nn.Linear(512, 768, bias=False))
    layer.weight.data = weight

    def calls():
        expect_equal(functional.linear(x, weight, bias), expected + bias)
        expect_equal(layer(x[:7]).detach(), expected[:7])
        expect_equal(x.float() @ weight.float().T, expected)
        expect_equal(weight @ x[0], expected[0])
        expect_equal(x[:, 1:] @ x[:, 1:].T, unaligned)
        expect_equal(torch_tcmm.linear(x, weight, activation="relu"), expected.relu())
        gated = torch_tcmm.gated_linear(x, weight, weight, activation="relu")
        expect_equal(gated, expected.relu() * expected)
        expect_equal(x.int() @ weight.int().T, expected)

    products = recorded(calls)
    random_state = torch.cuda.get_rng_state()
    verdicts = products.tune(path, progress=False)
    assert [verdict.obstacle for verdict in verdicts.verdicts] == 8 * [""]
    assert "PyTorch us" in str(verdicts)
    assert torch.equal(torch.cuda.get_rng_state(), random_state)
    assert json.loads(path.read_text())["cards"][0]["name"] == torch.cuda.get_device_name()
    assert not any("tuning found" in each.reason for each in recorded(calls))
    torch_tcmm.load_tuning(path)
    assert all("tuning found" in each.reason for each in recorded(calls))


@pytest.mark.parametrize("is_converted", [True, False])
def test_the_winner_runs_with_the_same_bits_each_time(is_converted, path, rig):
    x, weight = normal(136, 2048, dtype=torch.float16), normal(1024, 2048, dtype=torch.float16)
    layer = torch_tcmm.convert(torch.nn.Linear(2048, 1024, bias=False)).requires_grad_(False)
    layer.weight.data = weight
    with torch_tcmm.record() as products:
        layer(x) if is_converted else x @ weight.T
    results = []
    for winner in (-2, -1, -2):
        rig(winner)
        (verdict,) = products.tune(path, progress=False).verdicts
        assert (verdict.winner == "PyTorch") == (winner == -1)
        torch_tcmm.load_tuning(path)
        ran = recorded(lambda: results.extend([x @ weight.T, layer(x)]))
        assert [each.kernel for each in ran] == 2 * [verdict.winner]
        assert recorded(lambda: torch_tcmm.linear(x, weight))[0].plan is not None
    expect_equal(results[2], x @ weight.T)
    for index in (1, 4, 5):
        expect_equal(results[index], results[0])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_tuning_keeps_batch_invariance(dtype, path, rig):
    x, weight = normal(300, 4096, dtype=dtype), normal(512, 4096, dtype=dtype)
    whole = torch_tcmm.linear(x, weight, batch_invariant=True)

    def calls():
        for rows in (1, 8, 130):
            expect_equal(functional.linear(x[:rows], weight), whole[:rows], rows)

    products = recorded(calls, batch_invariant=True)
    for winner in (0, -1):
        rig(winner)
        assert all(v.pytorch is None for v in products.tune(path, progress=False).verdicts)
        torch_tcmm.load_tuning(path)
        assert all("tuning found" in each.reason for each in recorded(calls, batch_invariant=True))


def test_what_cannot_be_tuned_says_why(path):
    a = normal(64, 64)
    with torch_tcmm.record() as products:
        a.cdouble() @ a.cdouble()
        a[:0] @ a
        torch.addbmm(a, a[None], a[None])
    text = str(products.tune(path, progress=False))
    for words in ("no choice of kernels", "an operand is empty", "addbmm runs as", "0 of 3"):
        assert words in text
