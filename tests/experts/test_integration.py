"""Both operators under autocast, the compiler, export and PyTorch's other tools."""

import io

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import torch_tcmm as tcmm
from tests.experts.support import FEW, FORMS, expert_inputs, grouped_inputs, moved, with_gradients
from torch_tcmm._library import ops

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Both(torch.nn.Module):
    def forward(self, x, gate_up_weight, down_weight, index, weight, b, offs, bias):
        y = tcmm.experts(x, gate_up_weight, down_weight, index, weight, activation="gelu")
        return tcmm.grouped_mm(y, b, offs, bias, kernel="any")


def inputs(sizes=FEW, device="cpu", dtype=torch.float32):
    """The product's groups take about half of the tokens."""
    _, *grouped = grouped_inputs("rows", [size // 4 for size in sizes], bias=True)
    return moved((*expert_inputs(sizes), *grouped), device, dtype)


def results_of(function, tensors):
    upstream = torch.arange(len(tensors[0]) * 40.0).cos().view(-1, 40)
    return with_gradients(function, tensors, upstream)


def assert_like_eager(function, tensors):
    assert_close(results_of(function, tensors), results_of(Both(), tensors))


def test_opcheck(device):
    x, gate_up, down, index, weight = layer = moved(expert_inputs(), device, torch.bfloat16)
    offs, rows = ops._route(index, len(FEW))
    y, z = (x.new_ones(rows.numel(), width) for width in (down.shape[2], gate_up.shape[1]))
    calls = [
        (ops._route, (index, len(FEW)), {}),
        (ops._expert_gate, (x.detach(), gate_up.detach(), offs, rows), {"activation": "silu"}),
        (ops._expert_slopes, (y, z, rows, weight.detach()), {"activation": "silu"}),
        (ops._spread_rows, (x, rows, weight), {}),
        (ops._sum_rows, (y, rows, weight), {}),
        (ops._experts, [tensor.detach() for tensor in layer], {"activation": "silu"}),
        (ops.experts, layer, {}),
    ]
    for form in FORMS:
        tensors = moved(grouped_inputs(form, FEW, 7, 9, bias=True), device, torch.bfloat16)
        calls.append((ops.grouped_mm if form == "columns" else ops._grouped_product, tensors, {}))
    for operator, arguments, keywords in calls:
        torch.library.opcheck(operator.default, tuple(arguments), keywords)


def test_autocast(device):
    tensors = inputs(device=device)
    lowered = moved(tensors, device, torch.bfloat16)
    lowered[4] = tensors[4]  # The routing weights keep their bits
    result, *gradients = results_of(torch.autocast(device, torch.bfloat16)(Both().forward), tensors)
    assert result.dtype == torch.bfloat16
    assert all(gradient.dtype == torch.float32 for gradient in gradients)
    expected = results_of(Both(), lowered)
    assert_close([result, *gradients], expected, check_dtype=False, rtol=0, atol=0)


@pytest.mark.parametrize(("dynamic", "other"), [(False, FEW[::-1]), (True, (9, 30, 0, 0, 4, 11))])
def test_new_groups_do_not_recompile(dynamic, other):
    compiled = torch.compile(Both(), backend="aot_eager", fullgraph=True, dynamic=dynamic)
    for sizes, stance in ((FEW, "default"), (other, "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            assert_like_eager(compiled, inputs(sizes))


@pytest.mark.slow
def test_inductor(device):
    compiled = torch.compile(Both(), fullgraph=True)
    assert_like_eager(compiled, inputs(device=device, dtype=torch.bfloat16))


def test_compiled_autograd():
    tensors = inputs()
    loss = Both()(*tensors).sum()
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    expected = torch.autograd.grad(loss, leaves, retain_graph=True)
    with torch._dynamo.compiled_autograd._enable(
        torch.compile(backend="aot_eager", fullgraph=True)
    ):
        loss.backward()
    assert_close([leaf.grad for leaf in leaves], list(expected))


def exported():
    tokens = {0: torch.export.Dim("tokens")}
    shapes = (tokens, None, None, tokens, tokens, None, None, None)
    return torch.export.export(Both(), tuple(t.detach() for t in inputs()), dynamic_shapes=shapes)


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file).module()


def test_an_exported_program_trains_at_other_sizes():
    assert_like_eager(reloaded(exported()), inputs((9, 30, 0, 0, 4, 11)))


def test_a_lowered_program_infers_at_other_sizes_and_refuses_to_train():
    module, tensors = reloaded(exported().run_decompositions()), inputs((9, 30, 0, 0, 4, 11))
    assert_close(module(*tensors), Both()(*tensors))
    with pytest.raises(RuntimeError, match="_experts"):
        module(*tensors).sum().backward()


def test_onnx_export_names_the_operator_that_it_lacks():
    pytest.importorskip("onnxscript")
    with pytest.raises(torch.onnx.OnnxExporterError, match=r"No ONNX function found for .*tcmm"):
        torch.onnx.export(exported(), verbose=False)


@pytest.mark.torchscript
def test_torchscript():
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(Both()), file)
    file.seek(0)
    assert_like_eager(torch.jit.load(file), inputs())


def test_checkpointing():
    assert_like_eager(lambda *tensors: checkpoint(Both(), *tensors, use_reentrant=False), inputs())


def flops_of(function, tensors):
    with FlopCounterMode(display=False) as counter:
        function(*moved(tensors, "cpu", torch.float32)).sum().backward()
    return counter.get_total_flops()


def test_the_flop_counter_sees_each_product_and_its_two_gradients():
    for form in FORMS:
        assert flops_of(tcmm.grouped_mm, grouped_inputs(form, (4, 6), 3, 5)) == 3 * 2 * 10 * 3 * 5
    tensors = expert_inputs((4, 6), 2, hidden=3, inner=5, skipped=0)
    assert flops_of(tcmm.experts, tensors) == 3 * 2 * 10 * 3 * (3 * 5)
