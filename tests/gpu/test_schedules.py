"""Shared loads, squares of tiles, K splits within a cluster, and batches on the tiny rows."""

import pytest

from tests.support import paths, schedules
from tests.support.case import plan_ahead
from tests.support.checking import check

FAMILY_OF = {
    schedules.squares: "wgmma",
    schedules.cluster_splits: "wgmma",
    schedules.tiny_batches: "tiny",
}
PATCH_ROWS = list(filter(schedules.takes_patches, paths.CONFIGS.values()))


def rows_for(reach):
    return [config for config in paths.CONFIGS.values() if config.family == FAMILY_OF[reach]]


def cases_on_an_h100(reach):
    return [list(reach(paths.promised(row.name)[0], row, "H100")) for row in rows_for(reach)]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("reach", "row"),
    [
        pytest.param(reach, row, id=f"{reach.__name__}-{row.name}")
        for reach in FAMILY_OF
        for row in rows_for(reach)
    ],
)
def test_results(reach, row, served):
    found = served(row.name)
    cases = [case for path in dict.fromkeys([found[0], found[-1]]) for case in reach(path, row)]
    if not cases:
        pytest.skip("the planner does not schedule this row that way")
    check(cases)


@pytest.mark.gpu
@pytest.mark.parametrize("row", PATCH_ROWS, ids=lambda row: row.name)
def test_patches(row, served):
    found = served(row.name)
    check(
        case
        for path in dict.fromkeys([found[0], found[-1]])
        for patch in schedules.PATCHES
        for case in schedules.patch_cases(path, row, patch)
    )


@pytest.mark.parametrize("patch", schedules.PATCHES, ids=str)
def test_a_forced_patch_is_the_one_planned(patch):
    for row in PATCH_ROWS:
        for case in schedules.patch_cases(paths.promised(row.name)[0], row, patch):
            reason = plan_ahead(case, "H100").reason
            assert "{}x{} blocks share their loads".format(*patch) in reason, case


@pytest.mark.parametrize("reach", FAMILY_OF)
def test_the_planner_still_takes_each_schedule(reach):
    """Keeps a new fit of the cost model from turning `test_results` into skips."""
    reached = [bool(cases) for cases in cases_on_an_h100(reach)]
    assert sum(reached) >= len(reached) * (1 if FAMILY_OF[reach] == "tiny" else 2 / 3)


def test_cluster_splits_meet_a_bias_an_activation_and_an_unaligned_output():
    cases = [case for row in cases_on_an_h100(schedules.cluster_splits) for case in row]
    assert any(case.addend == "row" and case.activation and case.n % 2 for case in cases)
