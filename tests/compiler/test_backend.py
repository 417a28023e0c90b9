"""The backend with all of Inductor: whole models, options and caches."""

import copy

import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.utils import counters
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.utils import fresh_cache, run_and_get_code
from torch.nn import functional as F

import torch_tcmm as tcmm
from tests.compiler.models import LanguageModel, tokens
from tests.compiler.support import (
    FOR_AN_H100,
    assert_like_eager,
    assert_near,
    leaf,
    primitives_called,
)

pytestmark = pytest.mark.slow


def compiled(function, options=None, **keywords):
    return torch.compile(
        function, backend="tcmm", options=FOR_AN_H100 | (options or {}), **keywords
    )


def layer(x, weight):
    return F.gelu(F.linear(x, weight))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_trains_under_autocast(dynamic, device):
    model = LanguageModel().to(device)
    step = torch.autocast(device, torch.bfloat16)(model.forward)
    fast = compiled(step, fullgraph=True, dynamic=dynamic)
    parameters = list(model.parameters())
    assert_like_eager(fast, step, tokens(4, 33, device), parameters=parameters, tolerance=0.03)
    # On a GPU, Inductor's padding would compile again for fewer than 64 rows.
    ids = tokens(3, 27, device) if dynamic else tokens(4, 33, device)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_like_eager(fast, step, ids, parameters=parameters, tolerance=0.03)
        called = primitives_called(lambda: fast(ids)[0].backward())
    assert called["cross_entropy"] == 1
    assert called["fused"] >= 2


def test_a_layer_that_only_its_sizes_keep_alive_does_not_run():
    def loss(x, weight, target):
        logits = F.linear(x, weight)[1:].flatten(0, 1)[::2]
        return F.cross_entropy(logits, target[1:].flatten()[::2])

    fast, inputs = compiled(loss, dynamic=True), (leaf(3, 9, 16), leaf(50, 16), tokens(3, 9) % 50)
    with torch.no_grad():
        assert_like_eager(fast, loss, *inputs)
        assert primitives_called(lambda: fast(*inputs)) == {"cross_entropy": 1}


def test_a_graph_that_it_cannot_improve_gets_stocks_code():
    def kernels(**keywords):
        torch.compiler.reset()
        _, (code,) = run_and_get_code(torch.compile(layer, **keywords), x, x)
        return code[code.index("async_compile =") :]

    x = torch.randn(8, 8)
    assert kernels(backend="tcmm") == kernels()


def test_the_disk_caches_hit_and_tell_settings_apart():
    inputs = leaf(32, 64), leaf(64, 64)

    def hits_and_fusions(**keywords):
        torch.compiler.reset()
        counters.clear()
        fast = torch.compile(layer, **keywords)
        fast(*inputs).sum().backward()
        hits = counters["aot_autograd"]["autograd_cache_hit"]
        return hits, primitives_called(lambda: fast(*inputs))["fused"]

    with fresh_cache():
        assert hits_and_fusions(backend="tcmm", options=FOR_AN_H100) == (0, 1)
        assert hits_and_fusions(backend="tcmm", options=FOR_AN_H100) == (1, 1)
        assert hits_and_fusions(backend="tcmm", options={"tcmm.gpu": "A100"}) == (0, 0)


def test_a_fused_loss_is_cached_too():
    def loss(x, weight, target):
        logits = F.linear(x, weight)
        return F.cross_entropy(logits, target), logits

    inputs = leaf(9, 16), leaf(50, 16), tokens(1, 9)[0] % 50
    for _ in range(2):
        torch.compiler.reset()
        counters.clear()
        assert_like_eager(compiled(loss), loss, *inputs)
    assert counters["aot_autograd"]["autograd_cache_hit"] == 1


def test_a_programs_own_pass_and_inductors_options_apply():
    class Count(CustomGraphPass):
        def __call__(self, graph):
            seen.append(torch._inductor.config.epilogue_fusion)

        def uuid(self):
            return None

    seen, x = [], torch.randn(8, 8)
    fast = compiled(layer, {"post_grad_custom_post_pass": Count(), "epilogue_fusion": False})
    torch.testing.assert_close(fast(x, x), layer(x, x))
    assert seen == [False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tcmm.precison": "tf32"}, "unknown option 'tcmm.precison'; use one of tcmm.precision"),
        ({"tcmm.precision": "exact"}, "precision"),
        ({"tcmm.gpu": "H1000"}, "H1000"),
        ({"epilog_fusion": True}, "epilog_fusion"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(BackendCompilerFailed, match=message):
        compiled(layer, options)(torch.ones(8, 8), torch.ones(8, 8))


@pytest.mark.gpu
def test_reduce_overhead_follows_eager_over_several_steps():
    eager = LanguageModel().cuda().bfloat16()
    model = copy.deepcopy(eager)
    fast = torch.compile(model, backend="tcmm", mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        ids = tokens(4, 128, "cuda")
        for module in (fast, eager):
            module.zero_grad()
            module(ids)[0].backward()
        assert_near(*([p.grad for p in m.parameters()] for m in (model, eager)), 0.03)
    assert counters["inductor"]["cudagraph_skips"] == 0


@pytest.mark.gpu
def test_a_recording_shows_what_was_fused():
    fast, inputs = compiled(layer), (leaf(512, 256, device="cuda"), leaf(1024, 256, device="cuda"))
    fast(*inputs)
    with tcmm.record() as products:
        fast(*inputs)
    assert "gelu" in str(products)
