"""What a quantized layer computes, and how it is stored."""

import copy
import itertools
import pickle
import random

import pytest
import torch
from torch.nn import Linear

from tests.quantization.support import (
    FORMATS,
    HALVES,
    assert_near,
    random_grid,
    random_layer,
    same_bits,
    state_dict_of,
)
from tests.support.reference import ACTIVATIONS
from torch_tcmm.nn import QuantizedLinear

GROUP_SIZES = (32, 64, 128, None)


def shapes(count):
    drawn = [(random.randint(1, 150), random.randint(1, 300)) for _ in range(count)]
    return [(1, 1), (130, 576), *drawn]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", HALVES)
def test_any_state_dict_gives_its_exact_weight_and_comes_back(format, dtype, device):
    for group_size, (rows, columns) in itertools.product(GROUP_SIZES, shapes(4)):
        grid = random_grid(format, rows, columns, group_size, dtype, reordered=rows % 2)
        state, weight = state_dict_of(grid), grid.weight(dtype).to(device)
        layer = QuantizedLinear(
            columns, rows, False, device, dtype, format=format, group_size=group_size
        )
        layer.load_state_dict(state)
        assert torch.equal(layer.dequantize(), weight)
        assert torch.equal(layer(torch.eye(columns, dtype=dtype, device=device)), weight.T)
        saved = layer.state_dict()
        assert saved.keys() == state.keys()
        assert all(same_bits(saved[key], state[key]) for key in state)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", HALVES)
def test_rounding_is_to_the_nearest_code_of_a_tight_grid(format, dtype, device):
    for group_size, (rows, columns) in itertools.product(GROUP_SIZES, shapes(2)):
        symmetric = format == "fp8" or random.random() < 0.5
        stock = Linear(columns, rows, device=device, dtype=dtype)
        stock.weight.data *= 10 ** torch.empty(rows, 1, device=device).uniform_(-4, 2)
        stock.weight.data[::5] = stock.weight.data[::5].abs()
        stock.weight.data[3::7] = 0
        layer = QuantizedLinear.from_linear(stock, format, group_size, symmetric=symmetric)
        pieces = (w.double().split(group_size or columns, 1) for w in (stock.weight, layer.weight))
        for exact, rounded in zip(*pieces, strict=True):
            low, high = exact.amin(1, True).clamp(max=0), exact.amax(1, True).clamp(min=0)
            span = 2 * exact.abs().amax(1, True) if symmetric else high - low
            step = span / {"int4": 15, "int8": 255, "fp8": 2 * 448}[format] * 1.01 + 2**-24
            bound = exact.abs() / 16 + step * 2**-10 if format == "fp8" else step / 2
            bound = bound + rounded.abs() * torch.finfo(dtype).eps / 2 + 2**-25
            assert ((rounded - exact).abs() <= bound).all()
            assert not rounded[exact == 0].any()
        if format != "fp8" and symmetric:
            assert (layer.state_dict()["zeros"] == (8 if format == "int4" else 128)).all()


def test_fp8_blocks_share_a_scale(device):
    stock = Linear(200, 130, device=device, dtype=torch.bfloat16)
    stock.weight.data[129, 199] = 448
    layer = QuantizedLinear.from_linear(stock, "fp8", (128, 128))
    scales = layer.state_dict()["scales"]
    assert (scales[:128] == scales[0]).all()
    assert (scales == 1).nonzero().tolist() == [[128, 1], [129, 1]]
    torch.testing.assert_close(layer.dequantize(), stock.weight, rtol=0.07, atol=2**-10)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
def test_the_output_and_the_gradients(format, activation, device):
    layer, weight = random_layer(format, device, activation=activation)
    x = torch.randn(2, 72, 5, dtype=torch.bfloat16, device=device).mT.requires_grad_()
    residual, slope = torch.randn(2, 2, 5, 24, dtype=torch.bfloat16, device=device)
    output = layer(x, residual)
    exact = x.double() @ weight.double().T + layer.bias.double()
    exact = ACTIVATIONS.get(activation, torch.clone)(exact) + residual
    assert_near(output, exact)
    ours, theirs = (torch.autograd.grad(y, (x, layer.bias), slope) for y in (output, exact))
    for gradient, expected in zip(ours, theirs, strict=True):
        assert_near(gradient, expected)


@pytest.mark.parametrize("shape", [(72,), (0, 72), (2, 0, 72)])
def test_a_vector_and_no_rows(shape, device):
    layer, weight = random_layer(device=device)
    x = torch.randn(shape, dtype=torch.bfloat16, device=device)
    assert_near(layer(x), x.double() @ weight.double().T + layer.bias)


def test_autograd_keeps_no_expanded_weight(device):
    layer, weight = random_layer(device=device)
    x = torch.randn(3, 72, dtype=torch.bfloat16, device=device, requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        layer(x)
    assert not [t for t in saved if t.dtype == weight.dtype and t.shape in ((24, 72), (72, 24))]


@pytest.mark.parametrize("format", FORMATS)
def test_casting_rounds_only_the_scales(format, device):
    grid = random_grid(format, 8, 40, 32, torch.float16, reordered=True)
    layer = QuantizedLinear(40, 8, dtype=torch.float16, format=format, group_size=32)
    layer.load_state_dict(state_dict_of(grid), strict=False)
    layer = layer.float().to(device, torch.float64).type(torch.float32).to(device).half()
    assert torch.equal(layer.dequantize().cpu(), grid.weight(torch.float16))
    assert torch.equal(layer.bfloat16().dequantize().cpu(), grid.weight(torch.bfloat16))


def test_float32_is_rounded_on_the_way_in(device):
    stock = Linear(72, 24, device=device)
    layer, x = QuantizedLinear.from_linear(stock, "int8"), torch.randn(3, 72, device=device)
    assert layer.dequantize().dtype == torch.bfloat16
    assert same_bits(layer(x), layer(x.bfloat16()).float())
    assert_near(layer(x), stock(x))


@pytest.mark.parametrize("own, chosen", list(itertools.product(HALVES, HALVES)))
def test_autocast_chooses_the_dtype(own, chosen, device):
    layer, _ = random_layer(device=device, dtype=own)
    x = torch.randn(3, 72, device=device, requires_grad=True)
    with torch.autocast(device, chosen):
        output = layer(x)
    output.sum().backward()
    assert x.grad.dtype == torch.float32
    assert same_bits(output, layer.to(chosen)(x.to(chosen)))


@pytest.mark.parametrize("format", FORMATS)
def test_copies_and_files(format, device, tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    layer, _ = random_layer(format, device)
    safetensors.save_model(layer, tmp_path / "layer")
    with torch.device("meta"):
        assigned = QuantizedLinear.from_linear(Linear(72, 24), format, 32)
        assert assigned(torch.empty(3, 72)).shape == (3, 24)
    filled = copy.deepcopy(assigned).to_empty(device=device)
    safetensors.load_model(filled, tmp_path / "layer")
    assigned.load_state_dict(layer.state_dict(), assign=True)
    x = torch.randn(3, 72, dtype=torch.bfloat16, device=device)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), assigned, filled):
        assert torch.equal(other(x), layer(x))


def test_loading_is_in_place_and_replaces_the_permutation(device):
    (layer, old), (other, new) = (random_layer(device=device, reordered=r) for r in (True, False))
    addresses = (layer.packed_codes.data_ptr(), layer.packed_scales.data_ptr())
    assert layer.load_state_dict({}, strict=False).missing_keys == [
        *("codes", "scales", "zeros", "bias")
    ]
    assert torch.equal(layer.dequantize(), old)
    layer.load_state_dict(other.state_dict())
    assert torch.equal(layer.dequantize(), new)
    assert (layer.packed_codes.data_ptr(), layer.packed_scales.data_ptr()) == addresses


@pytest.mark.parametrize(
    "change, message",
    [
        ({"zeros": None}, "lacks zeros"),
        ({"codes": torch.zeros(24, 72, dtype=torch.uint8)}, r"codes is .*\[24, 72\], but int4"),
        ({"scales": torch.zeros(24, 1)}, "scales is .* group_size=32 needs"),
        ({"zeros": torch.full((24, 3), 16, dtype=torch.uint8)}, "above 15"),
        ({"permutation": torch.zeros(72, dtype=torch.int32)}, "each of the 72 columns once"),
    ],
)
def test_a_bad_state_dict_changes_no_weight(change, message):
    (layer, weight), (other, _) = random_layer(), random_layer()
    state = {k: v for k, v in (other.state_dict() | change).items() if v is not None}
    with pytest.raises(RuntimeError, match=message):
        layer.load_state_dict(state, strict=False)
    assert torch.equal(layer.dequantize(), weight)


def test_the_weight_can_be_read_but_not_written(device):
    layer, weight = random_layer(device=device)
    assert (layer.weight.shape, layer.weight.device) == (weight.shape, weight.device)
    assert torch.equal(layer.weight.T[2:] + 0, weight.T[2:])
    with torch.inference_mode():
        assert torch.equal(layer.weight.float().neg_(), -weight.float())
    for write in (
        lambda: layer.weight.data.add_(1),
        lambda: layer.weight.T[0].zero_(),
        lambda: torch.neg(weight, out=layer.weight),
        lambda: setattr(layer.weight, "data", weight),
    ):
        with pytest.raises(RuntimeError, match="read-only"):
            write()


def test_refusals():
    stock, (layer, _) = Linear(72, 24, dtype=torch.float16), random_layer()
    for format, group_size, message in (
        ("int3", 128, "format must be"),
        ("int4", 48, "group_size must be"),
        ("int4", -1, "None for a whole row"),
        ("int8", (128, 128), "only blocks are fp8's"),
    ):
        with pytest.raises(ValueError, match=message):
            QuantizedLinear.from_linear(stock, format, group_size)
    for value in (torch.nan, torch.inf, 65504):
        stock.weight.data[3, 4] = value
        with pytest.raises(ValueError, match="NaN, infinite, or too large"):
            QuantizedLinear.from_linear(stock, "int4")
    for source, message in ((layer, "quantized already"), (torch.nn.ReLU(), "not a linear")):
        with pytest.raises(TypeError, match=message):
            QuantizedLinear.from_linear(source, "int4")
    with pytest.raises(RuntimeError, match="activation"):
        QuantizedLinear(8, 8, format="int4", activation="tanh")
    with pytest.raises(RuntimeError, match=r"must be \[..., 72\]; got \[2, 80\]"):
        layer(torch.zeros(2, 80))
    with pytest.raises(RuntimeError, match=r"got torch\.float16"):
        layer(torch.zeros(2, 72).half())
    layer._layout = -1
    with pytest.raises(RuntimeError, match="layout -1"):
        layer(torch.zeros(2, 72))
