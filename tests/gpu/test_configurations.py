"""Every configuration, forced on shapes at the edges of its own tile."""

import pytest
import torch

from tests.support import paths
from tests.support.case import only_copies_slabs, only_gates, swaps
from tests.support.checking import check
from tests.support.tensors import small_integers
from tests.support.variants import UNSPLIT, epilogues, layouts

pytestmark = pytest.mark.gpu


def test_tile_edges(config, served):
    m, n, k = paths.tile_of(config)
    shapes = [
        (1, 1, 1),
        (m, n, k),
        (m - 1, n + 1, k + 1),
        (m + 1, n - 1, k - 1),
        (2 * m, 2 * n, 2 * k),
        (2 * m + 3, 3 * n - 8, 19 * k + 5),  # An odd count of tiles; every stage is reused
    ]
    check(
        path.case(*shape, **layout, **split_option)
        for path in served(config.name)
        for shape in shapes
        for index, layout in enumerate(layouts("aligned"))
        for split_option in ([UNSPLIT, {}] if shape[2] > k and index % 2 else [UNSPLIT])
    )


def test_unaligned_operands(config, served):
    m, n, k = paths.tile_of(config)
    check(
        path.case(m + 5, 2 * n + 3, 3 * k + 7, **layout, **split_option)
        for path in served(config.name)
        for split_option, modifiers in ((UNSPLIT, ["odd"]), ({}, ["aligned", "offset"]))
        for layout in layouts(*modifiers)
    )


def test_more_tiles_than_the_gpu_holds_at_once(config, served):
    m, n, k = paths.tile_of(config)
    forms = [
        {"a": "N+aligned", "b": "T+aligned"},
        {"a": "T+aligned", "b": "N+aligned", "op": "linear", "addend": "row", "residual": True},
        {"a": "N+aligned", "b": "N+aligned", "op": "addmm_", "out": "N+aligned", "wide_out": True},
    ]
    for path in served(config.name):
        grid = [path.case(22 * m + 5, 18 * n + 8, 2 * k + 8, **form) for form in forms]
        batch = {"a_batch": (151,), "b_batch": (151,)}
        check([*grid, path.case(2 * m + 1, n - 1, k + 1, **batch, **forms[0])])


def test_long_sums(config, served):
    m, n, k = paths.tile_of(config)
    forms = [*layouts("aligned"), {"op": "addmm_", "wide_out": True}, {"normal": True}, UNSPLIT]
    check(
        path.case(m + 1, n - 1, 129 * k + 3, **form)
        for path in served(config.name)
        for form in forms
    )


@pytest.mark.parametrize("split_option", [UNSPLIT, {}], ids=["unsplit", "split"])
def test_epilogues(config, served, split_option):
    m, n, k = paths.tile_of(config)
    check(
        path.case(m + 9, n + 16, 5 * k + 16, **form, **split_option)
        for path in served(config.name)[: None if split_option else 1]
        for form in epilogues(path.dtype)
    )


def test_the_forced_configuration_is_the_one_planned(config, served):
    for path in served(config.name):
        for size in (1, 304):
            square = small_integers(size, size, dtype=path.dtype)
            plan = path.explain(square, square)
            assert plan.kernel == config.family, (path, size)
            # On a task that it does not suit, a specialised configuration forces only its family.
            is_unsuited = (
                only_gates(config.name)
                or (only_copies_slabs(config.name) and size > 1)
                or (swaps(config.name) and size == 1)
            )
            assert (plan.config == config.name) != is_unsuited, (path, size, plan.config)


def needs_ampere(family, path):
    uses_mma_sync = path.kernel in paths.HALF_MMA or "_swizzled_" in (path.kernel or "")
    return uses_mma_sync or (family == "wmma" and path.dtype == torch.bfloat16)


def test_only_code_for_later_gpus_may_be_missing():
    """Keeps the other tests from skipping what ought to run."""
    is_hopper = torch.cuda.get_device_capability() == (9, 0)
    architectures = paths.built_architectures()
    has_wgmma = is_hopper and 90 in architectures
    has_ampere_code = torch.cuda.get_device_capability() >= (8, 0) and min(architectures) >= 80
    for kernel in (*paths.FAMILIES, *paths.CONFIGS):
        family = paths.CONFIGS[kernel].family if kernel in paths.CONFIGS else kernel
        for path in paths.promised(kernel):
            if family == "wgmma" or "_async_" in kernel:
                assert (paths.refusal(path) is None) == has_wgmma, (path, paths.refusal(path))
            elif has_ampere_code or not needs_ampere(family, path):
                assert paths.refusal(path) is None, path
