"""Configurations that swap their operands, at each height that their tiles can have."""

import pytest

from tests.support import paths, schedules
from tests.support.case import plan_ahead, swaps
from tests.support.checking import check

KERNELS = [name for name in paths.CONFIGS if swaps(name)]
H100_SMS = 132

FORMS = [
    {"b": "T+aligned"},
    {"b": "N+aligned", "op": "linear", "addend": "row"},
    {"b": "T+aligned", "op": "addmm", "addend": "row", "alpha": 0.5, "beta": -2, "wide_out": True},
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
