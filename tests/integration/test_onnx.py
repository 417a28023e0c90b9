"""A plain torch.onnx.export gives standard operators, on which ONNX Runtime agrees."""

import pytest
import torch
from torch.testing import assert_close

import torch_tcmm as tcmm
from tests.integration.models import Block, EveryOperator, converted_and_stock
from tests.ops import reference

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def exported(module, inputs, **options):
    """`module` as a function that runs on ONNX Runtime."""
    model = torch.onnx.export(module, inputs, verbose=False, **options).model_proto
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert not model.functions
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )

    def run(*tensors):
        feed = {i.name: t.numpy() for i, t in zip(model.graph.input, tensors, strict=True)}
        return [torch.from_numpy(array) for array in session.run(None, feed)]

    return run


def assert_agrees(function, *inputs, **tolerances):
    run = exported(Function(function).eval(), inputs)
    assert_close(run(*inputs), list(function(*inputs)), **tolerances)


@pytest.mark.parametrize("make", [EveryOperator, Block])
def test_a_model_runs_at_other_sizes(make):
    module, dynamic = make().eval(), torch.export.Dim.DYNAMIC
    run = exported(module, (torch.randn(2, 3, 8),), dynamic_shapes=({0: dynamic, 1: dynamic},))
    for x in (torch.randn(5, 7, 8), torch.randn(1, 1, 8)):
        assert_close(run(x), [module.native(x)], rtol=1e-4, atol=1e-4)


def test_a_converted_model_from_an_exported_program():
    (converted, stock), x = converted_and_stock(), torch.randn(3, 8)
    run = exported(torch.export.export(converted.eval(), (x,)), (x,), opset_version=21)
    assert_close(run(x), [stock(x)])


def test_every_activation():
    def layers(x, weight, up, bias):
        for name in reference.ACTIVATIONS:
            yield tcmm.linear(x, weight, bias, activation=name)
            yield tcmm.gated_linear(x, weight, up, activation=name)

    inputs = (torch.randn(shape) for shape in [(3, 4), (5, 4), (5, 4), (5,)])
    assert_agrees(lambda *tensors: tuple(layers(*tensors)), *inputs)


def test_every_shape_rule():
    operands = [reference.whole(*shape) for pair in reference.SHAPES for shape in pair]
    assert_agrees(lambda *t: tuple(map(tcmm.matmul, t[::2], t[1::2])), *operands)


def test_a_wide_output_keeps_what_half_precision_would_lose():
    def products(a, b, wide):
        return (
            tcmm.matmul(a, b, out_dtype=torch.float32),
            tcmm.addmm(wide, a, b, alpha=0.5, out_dtype=torch.float32),
            tcmm.linear(a, b.t(), None, wide),
            tcmm.linear(a / 64, b.t() / 64, None, wide.round(), out_dtype=torch.float16),
        )

    a, b = (reference.whole(*shape, dtype=torch.float16) * 64 for shape in [(3, 40), (40, 5)])
    assert_agrees(products, a, b, reference.whole(3, 5) / 8, rtol=0, atol=0)


def test_integers_wrap():
    dtypes = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
    squares = [torch.randint(-(2**15), 2**15, (9, 9)).to(dtype) for dtype in dtypes]

    def products(*tensors):
        wide = [tcmm.matmul(t, t, out_dtype=torch.int32) for t in tensors[:2]]
        return *wide, *(tcmm.addmm(t, t, t, beta=3, alpha=2) for t in tensors)

    assert_agrees(products, *squares)


def test_beta_zero_ignores_nan():
    def products(c, a):
        return tcmm.addmm(c, a, a, beta=0), c + 1

    assert_agrees(products, torch.full((3, 3), torch.nan), torch.randn(3, 3), equal_nan=True)
