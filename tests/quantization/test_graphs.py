"""A quantized layer in compiled, exported and captured graphs."""

import io

import pytest
import torch

from tests.quantization.support import FORMATS, assert_near, random_layer


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def rows(count, device):
    return torch.randn(count, 72, dtype=torch.bfloat16, device=device)


@pytest.mark.parametrize("backend, format", [("inductor", "int4"), ("tcmm", "fp8")])
def test_a_compiled_step_keeps_no_expanded_weight(backend, format, device):
    layer, _ = random_layer(format, device, activation="silu")

    def step(x):
        return layer(x.to(layer.weight.dtype))

    x, saved = rows(5, device).requires_grad_(), []
    compiled = torch.compile(step, backend=backend, fullgraph=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        output = compiled(x)
    assert saved
    assert not [t for t in saved if t.dtype == x.dtype and t.shape in ((24, 72), (72, 24))]
    assert_near(output, step(x))
    assert_near(*(torch.autograd.grad(y.sum(), x)[0] for y in (output, step(x))))


@pytest.mark.parametrize("format, strict", list(zip(FORMATS, (False, True, False), strict=True)))
def test_export(format, strict, device):
    layer, _ = random_layer(format, device, activation="gelu")
    shapes = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(layer, (rows(5, device),), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, file := io.BytesIO())
    x = rows(9, device)
    assert torch.equal(torch.export.load(file).module()(x), layer(x))


@pytest.mark.torchscript
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_scripting_is_refused():
    with pytest.raises(RuntimeError, match=r"use torch\.export"):
        torch.jit.script(torch.nn.Sequential(random_layer()[0]))


@pytest.mark.gpu
@pytest.mark.parametrize("format", FORMATS)
@torch.no_grad()
def test_a_cuda_graph_sees_new_inputs_and_weights(format):
    (layer, _), (other, _), x = *(random_layer(format, "cuda") for _ in "ab"), rows(4, "cuda")
    layer(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = layer(x)
    x.normal_()
    layer.load_state_dict(other.state_dict())
    graph.replay()
    assert torch.equal(output, other(x))
