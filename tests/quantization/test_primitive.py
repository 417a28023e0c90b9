"""`_packed_product` under PyTorch's tools, and the arguments that it refuses."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

import torch_tcmm as tcmm
from tests.quantization.products import expect_product, random_weight
from tests.quantization.support import FORMATS, assert_near, random_layer
from tests.support import paths
from torch_tcmm._library import ops
from torch_tcmm.quantization.packing import packed_linear


def halves(*shape):
    return torch.randn(shape, dtype=torch.bfloat16)


def arguments(device="cpu"):
    weight = random_weight("int4", 24, 72, 32, device=device)
    return {"x": weight.rows(5), "bias": weight.bias(), **weight.packed._asdict()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layout": 2}, "packed in layout 2"),
        ({"format": "int3"}, "int3"),
        ({"format": "none"}, "none"),
        ({"format": "int8"}, "a packed int8 weight of 24 by 72 has 16384 uint8 codes"),
        ({"group_size": 48}, "group_size must be"),
        ({"group_size": 0}, "group_size must be"),
        ({"group_size": 64}, "512 float16 or bfloat16 scales, but got"),
        ({"out_features": -1}, "cannot be -1 by 72"),
        ({"in_features": 2**40}, "cannot be 24 by"),
        ({"out_features": 129}, "weight of 129 by 72 has"),
        ({"codes": torch.zeros(8191, dtype=torch.uint8)}, "got 8191 of uint8"),
        ({"codes": torch.zeros(8192, dtype=torch.int8)}, "got 8192 of int8"),
        ({"scales": torch.zeros(1024)}, "1024 of float32"),
        ({"x": halves(5, 73)}, r"needs bfloat16 of shape \[\.\.\., 72\]"),
        ({"x": halves()}, r"needs bfloat16 of shape \[\.\.\., 72\]"),
        ({"x": halves(5, 72).half()}, "x is float16"),
        ({"transposed": True}, r"needs bfloat16 of shape \[\.\.\., 24\]"),
        ({"bias": halves(25)}, r"bias must be bfloat16 of shape \[24\]"),
        ({"bias": halves(5, 24)}, "bias must be"),
        ({"bias": torch.zeros(24)}, "bias must be"),
        ({"activation": "tanh"}, "tanh"),
        ({"kernel_name": "fastest"}, "fastest"),
    ],
)
def test_a_bad_argument_is_refused(device, change, message):
    moved = {k: v.to(device) if torch.is_tensor(v) else v for k, v in change.items()}
    with pytest.raises(RuntimeError, match=message):
        ops._packed_product(**arguments(device) | moved)


@pytest.mark.parametrize("name", ["x", "codes", "scales", "bias"])
def test_a_tensor_on_another_device_is_refused(device, name):
    given = arguments(device)
    given[name] = given[name].to("meta" if device == "cpu" else "cpu")
    with pytest.raises(RuntimeError, match=f"tcmm.*{device}"):
        ops._packed_product(**given)


@pytest.mark.parametrize("activation", [None, "gelu"])
def test_opcheck(device, activation):
    given = arguments(device) | {"activation": activation}
    tensors = tuple(given.pop(name) for name in ("x", "codes", "scales", "bias"))
    for tensor in tensors[::3]:
        tensor.requires_grad_(activation is None)
    torch.library.opcheck(ops._packed_product.default, tensors, given)


def test_the_flop_counter_sees_both_passes():
    layer, x = random_layer()[0], halves(2, 5, 72).requires_grad_()
    with FlopCounterMode(display=False) as counter:
        layer(x).sum().backward()
    assert counter.get_total_flops() == 2 * (2 * 10 * 24 * 72)


def test_the_partitioner_weighs_it_as_a_product():
    from torch._functorch import partitioners

    assert ops._packed_product in partitioners.get_default_op_list().compute_intensive_ops


def test_a_lowered_export_holds_the_layout_and_runs_at_other_sizes():
    layer, _ = random_layer(activation="gelu")
    shapes = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(layer, (halves(5, 72),), dynamic_shapes=shapes)
    lowered, x = program.run_decompositions(), halves(9, 72)
    (node,) = lowered.graph.find_nodes(op="call_function", target=ops._packed_product.default)
    assert node.kwargs["layout"] == 1
    assert_near(lowered.module()(x), layer(x))


@pytest.mark.slow
def test_onnx_export_names_the_operator_that_it_lacks():
    pytest.importorskip("onnxscript")
    program = torch.export.export(random_layer()[0], (halves(5, 72),))
    with pytest.raises(torch.onnx.OnnxExporterError, match=r"No ONNX function .*_packed_product"):
        torch.onnx.export(program, verbose=False)


@pytest.mark.filterwarnings("error")
def test_vmap_over_inputs(device):
    weight = random_weight("int4", 24, 72, device=device)
    mapped = torch.vmap(lambda x: packed_linear(x, weight.packed, None, "relu"), in_dims=-1)
    for x in (weight.rows(3), weight.rows(3, 5)):
        expect_product(mapped(x.movedim(0, -1)), x, weight, None, "relu")
    with pytest.raises(RuntimeError, match="this weight needs"):
        mapped(weight.rows())


@pytest.mark.filterwarnings("error")
def test_vmap_over_layers(device):
    def layer(codes, scales, bias):
        return packed_linear(x, weights[0].packed._replace(codes=codes, scales=scales), bias, None)

    weights = [random_weight("fp8", 24, 72, device=device) for _ in range(2)]
    x, layers = weights[0].rows(5), [(*weight.packed[-2:], weight.bias()) for weight in weights]
    outputs = torch.vmap(layer)(*map(torch.stack, zip(*layers, strict=True)))
    for got, weight, (_, _, bias) in zip(outputs, weights, layers, strict=True):
        expect_product(got, x, weight, bias)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_derivatives_that_it_lacks_raise():
    layer, x = random_layer()[0], halves(5, 72)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode"):
        layer(forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: layer(x).sum())(x)


@pytest.mark.gpu
@pytest.mark.parametrize("format", FORMATS)
def test_a_decoding_product_is_recorded_but_not_timed(format, tmp_path):
    if not paths.is_timed_card():
        pytest.skip("only Hopper decodes a packed weight")
    weight = random_weight(format, 136, 200, device="cuda")
    with tcmm.record() as products:
        packed_linear(weight.rows(2, 5), weight.packed, weight.bias(), "gelu")
    (product,) = products
    assert (product.dtype, product.shapes) == (torch.bfloat16, ((10, 200), (200, 136)))
    assert product.epilogue == ("bias", "gelu", f"{format} weight")
    assert product.kernel in paths.PACKED
    assert [timing.gain for timing in products.compare(progress=False).timings] == [None]
    assert "are not recorded" in str(products.tune(tmp_path / "tuning.json", progress=False))
