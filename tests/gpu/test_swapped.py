"""Configurations that swap their operands, at each height that their tiles can have."""

import pytest
import torch

import torch_tcmm
from tests.support import paths, schedules
from tests.support.case import plan_ahead, swaps
from tests.support.checking import check
from tests.support.reference import expect_equal
from tests.support.tensors import meta_tensor, normal

KERNELS = [name for name in paths.CONFIGS if swaps(name)]
H100_SMS = 132

WITH_RESIDUAL = {
    "b": "T+aligned",
    "op": "linear",
    "addend": "row",
    "residual": True,
    "c": "N+aligned",
}
FORMS = [
    {"b": "T+aligned"},
    {"b": "N+aligned", "op": "linear", "addend": "row"},
    {"b": "T+aligned", "op": "addmm", "addend": "row", "alpha": 0.5, "beta": -2, "wide_out": True},
    WITH_RESIDUAL,
    {"b": "N+aligned", "op": "addmm_", "out": "N+aligned", "alpha": 0.5, "beta": -2},
    {"b": "T+aligned", "op": "addmm", "addend": "matrix", "c": "N+aligned", "wide_out": True},
    {"b": "T+aligned", "op": "addmm_", "out": "N+aligned", "wide_out": True},
]


def heights_of(kernel):
    return range(64, paths.CONFIGS[kernel].tile[0] + 1, 8)


def one_full_wave(path, rows, **form):
    """Every SM has a column of tiles to itself, so one tile holds all the rows."""
    _, n, k = paths.CONFIGS[path.kernel].tile
    # Among unforced clusters, the planner may prefer lower tiles in more waves.
    return schedules.with_multicast(path, (1, 2)).case(
        rows, H100_SMS * n - 24, 9 * k + 8, a="N+aligned", **form
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_tile_is_no_taller_than_its_rows_need(kernel):
    path = paths.promised(kernel)[0]
    for height in heights_of(kernel):
        plan = plan_ahead(one_full_wave(path, height - 3, **FORMS[0]), "H100")
        assert (plan.config, plan.tile[0]) == (kernel, height)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("added", ["c", "residual"])
def test_it_serves_a_product_that_adds_a_matrix(kernel, added):
    for path in paths.promised(kernel):
        a, b, matrix = (meta_tensor((304, 304), path.dtype, "N") for _ in range(3))
        assert path.explain(a, b, **{added: matrix}, gpu="H100").config == kernel


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_height(served, kernel):
    check(
        one_full_wave(path, height - 3, **form)
        for path in served(kernel)
        for height in heights_of(kernel)
        for form in FORMS
    )


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", KERNELS)
def test_several_waves_batches_and_multicast(served, kernel):
    path = served(kernel)[-1]
    clustered = [schedules.with_multicast(path, multicast) for multicast in schedules.MULTICASTS]
    check(
        each.case(*shape, a="N+aligned", **form, **batch)
        for each in (path, *clustered)
        for shape, batch in (
            ((389, 12296, 456), {}),
            ((1771, 5000, 200), {}),
            ((71, 40, 1288), {}),
            ((197, 200, 72), {"a_batch": (151,), "b_batch": (151,)}),
        )
        for form in FORMS
        if not (batch and form.get("op") == "linear")
    )


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_matrix_is_added_after_any_number_of_k_tiles(served, kernel):
    """Its loads start at a step that depends on K, and must wait for the last tile's stores."""
    path = served(kernel)[-1]
    m, n, k = paths.CONFIGS[kernel].tile
    check(
        path.case(3 * m - 9, H100_SMS * n, k_tiles * k, a="N+aligned", **WITH_RESIDUAL)
        for k_tiles in range(1, 18)
    )


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_bias_and_a_residual_round_as_on_other_tiles(served, kernel):
    for path in served(kernel):
        shapes = (600, 520), (776, 520), (776,), (600, 776)
        operands = [normal(*shape, dtype=path.dtype) for shape in shapes]
        options = {"precision": path.precision, "out_dtype": torch.float32, "batch_invariant": True}
        other = "wgmma_tf32_128x64" if path.precision else "wgmma_128x64"
        expect_equal(
            *(torch_tcmm.linear(*operands, kernel=name, **options) for name in (kernel, other))
        )
