"""`scaled_mm` under the compiler, export and PyTorch's other tools."""

import io

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import torch_tcmm as tcmm
from tests.compiler.support import Rewritten
from tests.fp8.support import E4M3, Scaled, reference
from tests.support.reference import expect_equal
from torch_tcmm._library import ops

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Layer(torch.nn.Module):
    def forward(self, a, b, scale_a, scale_b, bias):
        return tcmm.scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=torch.float16, kernel="any")


def inputs(m=20, device="cpu", recipe=("1x128", "128x128")):
    case = Scaled(m, 144, 272, device, recipe=recipe, bias=(144,))
    return tuple(tensor.clone() for tensor in case.tensors())


def assert_is_right(function, tensors):
    got = function(*tensors)
    assert got.dtype == torch.float16
    expect_equal(got, reference(*tensors))


def test_opcheck(device):
    # The check of the schema compares the inputs with an operator that fp8 lacks.
    tensors = Scaled(20, 24, 144, device, formats=(torch.int8,) * 2, bias=(24,)).tensors()
    torch.library.opcheck(ops._scaled_product.default, tuple(t.clone() for t in tensors))


def test_autocast_leaves_it_alone(device):
    *tensors, bias = inputs(device=device)
    with torch.autocast(device, torch.bfloat16):
        got = tcmm.scaled_mm(*tensors, bias.float() + 2**-10, out_dtype=torch.float32)
    assert got.dtype == torch.float32
    expect_equal(got, reference(*tensors, bias) + 2**-10)


def test_new_rows_do_not_recompile():
    compiled = torch.compile(Layer(), backend="aot_eager", fullgraph=True, dynamic=True)
    for rows, stance in ((20, "default"), (300, "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            assert_is_right(compiled, inputs(rows))


@pytest.mark.gpu
@pytest.mark.slow
def test_inductor():
    assert_is_right(torch.compile(Layer(), fullgraph=True), inputs(device="cuda"))


def exported():
    rows = {0: torch.export.Dim("rows", min=2)}
    return torch.export.export(Layer(), inputs(), dynamic_shapes=(rows, None, rows, None, None))


def test_an_exported_program_runs_at_other_sizes_whether_lowered_or_not():
    whole = exported()
    for program in (whole, whole.run_decompositions()):
        file = io.BytesIO()
        torch.export.save(program, file)
        file.seek(0)
        assert_is_right(torch.export.load(file).module(), inputs(300))


@pytest.mark.slow
def test_onnx_export_names_the_operator_that_it_lacks():
    pytest.importorskip("onnxscript")
    with pytest.raises(torch.onnx.OnnxExporterError, match=r"No ONNX function found for .*tcmm"):
        torch.onnx.export(exported(), verbose=False)


@pytest.mark.torchscript
def test_torchscript():
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(Layer()), file)
    file.seek(0)
    assert_is_right(torch.jit.load(file), inputs())


def test_the_flop_counter():
    tensors = inputs()
    with FlopCounterMode(display=False) as counter:
        Layer()(*tensors)
    assert counter.get_total_flops() == 2 * 20 * 144 * 272


@pytest.mark.filterwarnings("error")
def test_vmap():
    (a, b, scale_a, *others), (other_a, _, other_scale, *_) = inputs(), inputs()
    mapped = torch.vmap(lambda a, scale_a: Layer()(a, b, scale_a, *others), in_dims=(0, 2))
    got = mapped(torch.stack([a, other_a]), torch.stack([scale_a, other_scale], 2))
    expect_equal(got[0], reference(a, b, scale_a, *others))
    expect_equal(got[1], reference(other_a, b, other_scale, *others))


@pytest.mark.parametrize(
    ("gpu", "out_dtype", "is_taken"),
    [("H100", torch.bfloat16, True), ("H100", E4M3, False), ("RTX 4090", torch.bfloat16, False)],
)
def test_the_backend_takes_pytorchs_operator(gpu, out_dtype, is_taken):
    def layer(a, b, scale_a, scale_b, bias):
        return torch._scaled_mm(a, b, scale_a / 64, scale_b, bias, out_dtype=out_dtype)

    tensors = inputs(32, recipe=("tensor", "tensor"))
    compiled = Rewritten(layer, gpu=gpu)
    torch.testing.assert_close(
        compiled(*tensors).float(), layer(*tensors).float(), rtol=0.01, atol=0.01
    )
    assert compiled.graphs == [["scaled" if is_taken else "aten"]]


@pytest.mark.gpu
def test_a_direct_call_is_recorded_but_not_timed(hopper, tmp_path):
    tensors = inputs(device="cuda")
    with tcmm.record() as products:
        Layer()(*tensors)
    (product,) = products
    assert (product.dtype, product.shapes) == (E4M3, ((20, 272), (272, 144)))
    assert {"scaled", "bias"} <= set(product.epilogue)
    assert "wgmma_fp8_" in str(products)
    assert all(timing.obstacle for timing in products.compare(progress=False).timings)
    products.tune(tmp_path / "tuning.json", progress=False)
