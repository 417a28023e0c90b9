"""The loss under autocast, the compiler, export and PyTorch's other tools."""

import io
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import torch_tcmm as tcmm
from tests.cross_entropy.support import assert_follows_reference, inputs, with_gradients
from torch_tcmm._library import ops


class Loss(torch.nn.Module):
    def forward(self, x, weight, target, bias):
        return tcmm.linear_cross_entropy(x, weight, target, bias, softcap=9.0, kernel="any")


def assert_like_eager(function, tensors):
    assert_close(with_gradients(function, *tensors), with_gradients(Loss(), *tensors))


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("form", [{}, {"summed": True}, {"keep_slopes": True, "keep_logits": True}])
def test_the_primitive_passes_opcheck(form, device):
    torch.library.opcheck(ops._cross_entropy.default, inputs(5, 11, device=device), form)


def test_autocast(device):
    tensors = inputs(device=device)
    lowered = [t.bfloat16() if t.is_floating_point() else t for t in tensors]
    results = with_gradients(torch.autocast(device, torch.bfloat16)(Loss().forward), *tensors)
    assert all(result.dtype == torch.float32 for result in results)
    assert_close(results, with_gradients(Loss(), *lowered), check_dtype=False, rtol=0, atol=0)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_dynamic_shapes_compile_once(reduction):
    loss = partial(tcmm.linear_cross_entropy, reduction=reduction)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    for tokens, stance in ((9, "default"), (20, "fail_on_recompile")):
        upstream = torch.randn(tokens) if reduction == "none" else None
        with torch.compiler.set_stance(stance):
            assert_follows_reference(
                compiled, *inputs(tokens), reduction=reduction, upstream=upstream
            )


@pytest.mark.slow
def test_inductor(path, device):
    compiled = torch.compile(path, fullgraph=True)
    assert_follows_reference(compiled, *inputs(dtype=torch.bfloat16, device=device))


def test_compiled_autograd(path):
    x, weight, target, bias = inputs()
    _, *expected = with_gradients(path, x, weight, target, bias)
    loss = path(x, weight, target, bias)
    with torch._dynamo.compiled_autograd._enable(
        torch.compile(backend="aot_eager", fullgraph=True)
    ):
        loss.backward()
    assert_close([x.grad, weight.grad, bias.grad], expected)


@pytest.mark.parametrize("lowered", [False, True])
def test_a_program_exported_without_gradients_trains_at_other_sizes(lowered):
    tokens = {0: torch.export.Dim("tokens")}
    examples = tuple(tensor.detach() for tensor in inputs())
    program = torch.export.export(Loss(), examples, dynamic_shapes=(tokens, None, tokens, None))
    file = io.BytesIO()
    torch.export.save(program.run_decompositions() if lowered else program, file)
    file.seek(0)
    assert_like_eager(torch.export.load(file).module(), inputs(12))


@pytest.mark.torchscript
def test_torchscript():
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(Loss()), file)
    file.seek(0)
    assert_like_eager(torch.jit.load(file), inputs())


def test_checkpointing_and_a_second_backward_pass(path):
    x, weight, target, bias = inputs()
    loss = checkpoint(path, x, weight, target, bias, use_reentrant=False)
    _, *expected = with_gradients(path, x, weight, target, bias)
    for _ in range(2):
        assert_close(
            list(torch.autograd.grad(loss, (x, weight, bias), retain_graph=True)), expected
        )


def test_the_flop_counter_sees_three_products(path):
    x, weight, target, _ = inputs(10, 20, 8)
    with FlopCounterMode(display=False) as counter:
        path(x, weight, target, None).backward()
    assert counter.get_total_flops() == 3 * 2 * 10 * 20 * 8


@pytest.mark.gpu
def test_a_cuda_graph_replays_it_on_new_targets(path):
    x, weight, target, bias = inputs(dtype=torch.bfloat16, device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        with_gradients(path, x, weight, target, bias)
    with torch.cuda.graph(graph, stream=stream):
        captured = with_gradients(path, x, weight, target, bias)
    target.random_(len(weight))
    graph.replay()
    assert all(map(torch.equal, captured, with_gradients(path, x, weight, target, bias)))
