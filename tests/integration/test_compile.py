"""torch.compile. The aot_eager backend traces as Inductor does, but generates no code."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.integration.models import (
    Block,
    EveryOperator,
    assert_trains_like_native,
    converted_and_stock,
    result_and_gradients,
)
from tests.ops import reference


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    counters.clear()
    # A cached graph would hide a change to the library.
    with (
        torch._functorch.config.patch(enable_autograd_cache=False),
        torch._inductor.config.patch(fx_graph_cache=False),
    ):
        yield


@pytest.mark.parametrize("make", [EveryOperator, Block])
def test_dynamic_shapes_compile_once(make):
    module, counter = make(), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(module, backend=counter, fullgraph=True, dynamic=True)
    for batch, rows in [(2, 3), (5, 5), (8, 8), (17, 2), (3, 64)]:
        assert_trains_like_native(compiled, module, torch.randn(batch, rows, 8))
    assert counter.frame_count == 1


@pytest.mark.slow
def test_inductor_with_dynamic_shapes():
    module = EveryOperator()
    compiled = torch.compile(module, fullgraph=True, dynamic=True)
    assert_trains_like_native(compiled, module, torch.randn(2, 3, 8))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_trains_like_native(compiled, module, torch.randn(9, 5, 8))


@pytest.mark.slow
def test_inductor_updates_a_buffer_in_one_pass():
    buffer, a = reference.whole(4, 4), reference.whole(4, 4, dtype=torch.bfloat16)
    expected = buffer + 2 * a.float() @ a.float()
    compiled = torch.compile(lambda c, a: tcmm.addmm_(c, a, a), fullgraph=True)
    compiled(buffer, a)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as trace:
        compiled(buffer, a)
    assert torch.equal(buffer, expected)
    assert {e.name for e in trace.events() if "tcmm" in e.name} == {"tcmm::_product_into"}


def test_a_size_that_depends_on_the_data():
    def routed(linear, x, weight):
        return linear(x[x[:, 0] > 0], weight, activation="silu").sum()

    compiled = torch.compile(routed, backend="aot_eager", fullgraph=True)
    inputs = reference.leaf(9, 4), reference.leaf(5, 4)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        losses = compiled(tcmm.linear, *inputs), routed(reference.linear, *inputs)
    assert_close(*(torch.autograd.grad(loss, inputs) for loss in losses))


def test_coefficients_that_change_between_calls():
    compiled = torch.compile(tcmm.addmm, backend="aot_eager", fullgraph=True)
    c, a = torch.randn(3, 3), torch.randn(3, 3)
    for beta, alpha in [(0.5, 2), (0.25, 3), (0.0, 4), (1.5, 5)]:
        assert_close(compiled(c, a, a, beta=beta, alpha=alpha), beta * c + alpha * a @ a)


def test_a_converted_model_stays_on_tcmm():
    (converted, stock), x = converted_and_stock(), torch.randn(2, 3, 8)
    graphs = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(converted, backend=graphs, fullgraph=True)
    assert_close(
        result_and_gradients(compiled, x, converted), result_and_gradients(stock, x, stock)
    )
    assert graphs.graphs[0].code.count("torch.ops.tcmm.linear") == 2


def test_convert_after_compile_recompiles():
    _, model = converted_and_stock()
    graphs = CompileCounterWithBackend("aot_eager")
    compiled, x = torch.compile(model, backend=graphs, fullgraph=True), torch.randn(3, 8)
    before = compiled(x)
    tcmm.convert(model)
    assert_close(compiled(x), before)
    assert "tcmm.linear" in graphs.graphs[-1].code


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference(mode):
    module, x = EveryOperator(), torch.randn(2, 3, 8)
    with mode():
        result = torch.compile(module, backend="aot_eager", fullgraph=True)(x)
    assert_close(result, module.native(x), rtol=1e-4, atol=1e-4)


def test_autocast():
    module, x = Block(), torch.randn(2, 3, 8)
    lowered = torch.autocast("cpu", torch.bfloat16)(module.forward)
    compiled = torch.compile(lowered, backend="aot_eager", fullgraph=True)
    assert_close(
        *(result_and_gradients(f, x, module) for f in (compiled, lowered)), rtol=0.02, atol=0.01
    )


@pytest.mark.parametrize("forward_is_compiled", [False, True])
def test_compiled_autograd(forward_is_compiled):
    module = Block()
    compiler = torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    forward = compiler(module) if forward_is_compiled else module
    for rows in (3, 5, 7):
        x = torch.randn(2, rows, 8)
        _, *expected = result_and_gradients(module.native, x, module)
        module.zero_grad()
        loss = forward(x).square().mean()
        with torch._dynamo.compiled_autograd._enable(compiler):
            loss.backward()
        assert_close([parameter.grad for parameter in module.parameters()], expected)
    assert counters["compiled_autograd"]["captures"] == 1


@pytest.mark.gpu
def test_reduce_overhead_replays_cuda_graphs():
    module = Block().cuda()
    compiled = torch.compile(module, mode="reduce-overhead", fullgraph=True)
    # A warm-up run, a recording, and two replays.
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        assert_trains_like_native(compiled, module, torch.randn(4, 33, 8, device="cuda"))
    assert counters["inductor"]["cudagraph_skips"] == 0
    assert torch._inductor.cudagraph_trees.get_manager(0, False).roots
