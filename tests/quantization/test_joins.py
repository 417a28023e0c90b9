"""Quantized layers that share an input run as one product under the compile backend."""

import pytest
import torch

from tests.compiler.support import Rewritten, assert_near
from tests.support import paths
from torch_tcmm._library import ops
from torch_tcmm.nn import QuantizedLinear
from torch_tcmm.quantization.packing import LAYOUT

WIDTH = 200


def layers_of(widths, device="cpu", bias=False, format="int4"):
    torch.manual_seed(0)
    dense = (torch.nn.Linear(WIDTH, n, bias, device, torch.bfloat16) for n in widths)
    return [QuantizedLinear.from_linear(layer, format, 64) for layer in dense]


def mixed(layers):
    return lambda x: sum(layer(x)[..., :100].sin() for layer in layers)


def products_of(layers):
    torch.compiler.reset()
    x, compiled = torch.randn(2, 3, WIDTH).bfloat16(), Rewritten(mixed(layers))
    with torch.no_grad():
        assert torch.equal(compiled(x), mixed(layers)(x))
    return compiled.graphs[0]


@pytest.mark.parametrize(
    ("widths", "bias", "expected"),
    [
        ((256, 128, 128), False, ["3 joined"]),
        ((128, 128), True, ["2 joined bias"]),
        ((128,) * 4, False, ["3 joined", "packed"]),
        ((128, 130), False, ["packed", "packed"]),
    ],
)
def test_which_layers_join(widths, bias, expected):
    assert products_of(layers_of(widths, bias=bias)) == expected


def test_layers_that_differ_stay_apart():
    (plain,) = layers_of([128])
    for other in (*layers_of([128], format="int8"), *layers_of([128], bias=True)):
        assert products_of([plain, other]) == ["packed", "packed"]


def joined(x, layers, widths=None, **options):
    return ops._joined_packed_product(
        x,
        [layer.packed_codes for layer in layers],
        [layer.packed_scales for layer in layers],
        torch.cat([layer.bias for layer in layers]),
        format=layers[0].format,
        out_features=widths or [layer.out_features for layer in layers],
        in_features=WIDTH,
        group_size=64,
        layout=LAYOUT,
        **options,
    )


@pytest.mark.parametrize("format", ["int4", "fp8"])
@pytest.mark.parametrize("rows", [0, 1, 70, 300])
@torch.no_grad()
def test_each_weight_gives_its_own_columns(device, format, rows):
    layers = layers_of((384, 128, 256), device, bias=True, format=format)
    x = torch.randn(rows, WIDTH, device=device).bfloat16()
    has_bfloat16_fragments = device == "cpu" or paths.has_family_of("wmma")
    for count in (1, 2, 3):
        expected = torch.cat([layer(x) for layer in layers[:count]], dim=1)
        for kernel in (None, "wmma" if has_bfloat16_fragments else "tiled"):
            assert_near([joined(x, layers[:count], kernel_name=kernel)], [expected], 4e-3)


def test_mistakes_are_refused():
    x = torch.randn(1, WIDTH).bfloat16()
    with pytest.raises(RuntimeError, match="multiple of 128 rows"):
        joined(x, layers_of((128, 100), bias=True))
    with pytest.raises(RuntimeError, match="1 to 3 packed weights"):
        joined(x, layers_of((128,) * 4, bias=True))
    with pytest.raises(RuntimeError, match="uint8 codes"):
        joined(x, layers_of((128, 256), bias=True), widths=[256, 128])
