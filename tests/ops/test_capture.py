"""TorchScript, opcheck and graph capture."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.ops.reference import leaf

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"
)
ops = torch.ops.tcmm


class EveryOperator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(4, 4) / 2)
        self.bias = torch.nn.Parameter(torch.randn(4))

    def forward(self, x):
        y = tcmm.matmul(x, self.weight, precision="bf16x6", kernel="tiled", batch_invariant=True)
        y = tcmm.addmm(self.bias, y, self.weight, beta=0.5, alpha=2)
        y = tcmm.linear(y, self.weight, self.bias, x, activation="gelu")
        y = torch.ops.tcmm.gated_linear(y, self.weight, self.weight.t(), out_dtype=torch.float32)
        written = torch.empty_like(x)
        tcmm.matmul(x.detach(), self.weight.detach(), out=written)
        return tcmm.addmm_(y + written, x, self.weight, alpha=-1)


def result_and_gradients(module, x):
    out = module(x)
    return out, *torch.autograd.grad(out.square().sum(), list(module.parameters()))


def exported_without_grad(module, x):
    with torch.no_grad():
        return torch.export.export(module, (x,)).run_decompositions().module()


CAPTURES = {
    "script": lambda module, x: torch.jit.script(module),
    "trace": torch.no_grad()(lambda module, x: torch.jit.trace(module, x)),
    "export": lambda module, x: torch.export.export(module, (x,)).module(),
    "compile": lambda module, x: torch.compile(
        module, backend="aot_eager", fullgraph=True, dynamic=True
    ),
}


@pytest.mark.parametrize(
    "capture",
    [
        *(pytest.param(name, marks=needs_torchscript) for name in ("script", "trace")),
        "export",
        "compile",
    ],
)
def test_a_captured_module_gives_the_same_results_and_gradients(capture):
    module, x = EveryOperator(), torch.randn(2, 3, 4)
    captured = CAPTURES[capture](module, x)
    assert_close(result_and_gradients(captured, x), result_and_gradients(module, x))


def test_a_graph_lowered_without_grad_still_gives_gradients():
    module, x = tcmm.nn.GatedLinear(4, 5), torch.randn(3, 4)
    lowered = exported_without_grad(module, x)
    assert "tcmm._fused" in lowered.code
    assert_close(result_and_gradients(lowered, x), result_and_gradients(module, x))


def test_functionalize_rewrites_the_operators_that_write_in_place():
    module, x = EveryOperator(), torch.randn(2, 3, 4)
    assert_close(torch.func.functionalize(module)(x), module(x))


@pytest.mark.slow
def test_inductor_passes_every_option_on():
    module, x = EveryOperator(), torch.randn(2, 3, 4)
    compiled = torch.compile(module, fullgraph=True)
    assert_close(result_and_gradients(compiled, x), result_and_gradients(module, x))


def test_compiled_autograd():
    module, x = EveryOperator(), torch.randn(2, 3, 4)
    _, *expected = result_and_gradients(module, x)
    loss = module(x).square().sum()
    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    with torch._dynamo.compiled_autograd._enable(compiler):
        loss.backward()
    assert_close([parameter.grad for parameter in module.parameters()], expected)


@needs_torchscript
@pytest.mark.slow
def test_saved_modules_load_in_a_new_process(tmp_path):
    module, x = EveryOperator(), torch.randn(2, 3, 4)
    for name in ("script", "trace"):
        CAPTURES[name](module, x).save(tmp_path / name)
    torch.save((x, module(x)), tmp_path / "sample")
    program = f"""
import torch, torch_tcmm
assert not torch.cuda.is_initialized()
x, expected = torch.load({str(tmp_path / "sample")!r})
for name in ("script", "trace"):
    torch.testing.assert_close(torch.jit.load({str(tmp_path)!r} + "/" + name)(x), expected)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(tcmm.__file__).parents[1])


@pytest.mark.parametrize(
    ("operator", "shapes", "keywords"),
    [
        (ops._product.default, [(2, 1, 3, 4), (2, 4, 5), (5,)], {"beta": 2, "alpha": 0.5}),
        (ops._fused.default, [(2, 3, 4), (4, 5), (4, 5), (5,), (3, 5)], {"activation": "silu"}),
        (ops._fused.default, [(3, 4), (4, 5)], {"activation": "relu", "keep": True}),
        (ops.matmul.default, [(4,), (2, 4, 5)], {"kernel": "tiled"}),
    ],
    ids=str,
)
def test_opcheck(operator, shapes, keywords):
    torch.library.opcheck(operator, tuple(leaf(*shape) for shape in shapes), keywords)


def test_opcheck_in_place():
    inputs = (torch.randn(3, 5), torch.randn(3, 4), torch.randn(4, 5))
    torch.library.opcheck(ops._product_into.default, inputs, {"beta": 2})
