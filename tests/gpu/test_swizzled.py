"""The wmma family's swizzled configurations: their last K tile, and their epilogue in registers."""

import pytest
import torch

import torch_tcmm
from tests.support import paths
from tests.support.checking import check
from tests.support.reference import expect_equal
from tests.support.tensors import copy_as, normal
from tests.support.variants import UNSPLIT, coefficients, layouts

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.parametrize("name", [name for name in paths.CONFIGS if "_swizzled_" in name]),
]


def test_a_ragged_last_tile_in_each_stage(name, served):
    """The last tile has its own copy, which runs before the main loop when K is short."""
    m, n, k = paths.tile_of(paths.CONFIGS[name])
    check(
        path.case(m + 67, n + 69, tiles * k + rest, **layout, **UNSPLIT)
        for path in served(name)
        for tiles in range(6)
        for rest in (1, k - 7)
        for layout in layouts("aligned")
    )


def test_stores_from_registers_stop_at_the_edges(name, served):
    check(
        path.case(m, n, 40, **form, **UNSPLIT)
        for path in served(name)
        for m, n in ((1, 8), (3, 56), (61, 72), (130, 264))
        for form in (
            {"op": "matmul_out", "out": "N+aligned"},
            {"op": "addmm", "addend": "row", **coefficients(path.dtype)},
            {"op": "addmm", "addend": "scalar"},
        )
    )


@pytest.mark.parametrize("out_dtype", [None, torch.float32], ids=["same", "float32"])
def test_the_bits_are_those_of_the_other_configurations(name, served, out_dtype):
    for path in served(name):
        a, b = normal(200, 1000, dtype=path.dtype), normal(1000, 328, dtype=path.dtype)
        bias = normal(328, dtype=path.dtype)
        options = {"alpha": 0.3, "beta": -1.7, "out_dtype": out_dtype, **UNSPLIT}
        expected = torch_tcmm.addmm(bias, a, b, kernel="wmma_64x64", **options)
        for layout in layouts("aligned"):
            operands = copy_as(a, layout["a"]), copy_as(b, layout["b"])
            got = torch_tcmm.addmm(bias, *operands, kernel=name, **options)
            expect_equal(got, expected, path, layout)
