"""Pairs that share loads, K splits within a cluster, and batches on the tiny rows."""

import pytest

from tests.support import paths, schedules
from tests.support.checking import check

FAMILY_OF = {
    schedules.pairs_across: "wgmma",
    schedules.pairs_down: "wgmma",
    schedules.pairs_in_a_grid: "wgmma",
    schedules.cluster_splits: "wgmma",
    schedules.tiny_batches: "tiny",
}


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


@pytest.mark.parametrize("reach", FAMILY_OF)
def test_the_planner_still_takes_each_schedule(reach):
    """Keeps a new fit of the cost model from turning the test above into skips."""
    reached = [bool(cases) for cases in cases_on_an_h100(reach)]
    assert sum(reached) >= len(reached) * (1 if FAMILY_OF[reach] == "tiny" else 2 / 3)


def test_cluster_splits_meet_a_bias_an_activation_and_an_unaligned_output():
    cases = [case for row in cases_on_an_h100(schedules.cluster_splits) for case in row]
    assert any(case.addend == "row" and case.activation and case.n % 2 for case in cases)
