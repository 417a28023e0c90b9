"""Multicast, blocked rasters, split-K within a cluster, stream-K, and tiny batches."""

import pytest

from tests.support import paths, schedules
from tests.support.case import plan_ahead
from tests.support.checking import check

# How the names start of the configurations that may take each schedule.
PREFIXES = {
    schedules.blocked_rasters: "wgmma",
    schedules.cluster_splits: "wgmma",
    schedules.multicast_splits: "wgmma",
    schedules.streamed_waves: ("wgmma", "tiled_async", "wmma_swizzled"),
    schedules.tiny_batches: "tiny",
}
MULTICAST_CONFIGS = list(filter(schedules.can_multicast, paths.CONFIGS.values()))


def configs_for(make_cases):
    return [
        config for config in paths.CONFIGS.values() if config.name.startswith(PREFIXES[make_cases])
    ]


def cases_on_an_h100(make_cases):
    return [
        list(make_cases(paths.promised(config.name)[0], config, "H100"))
        for config in configs_for(make_cases)
    ]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("make_cases", "configuration"),
    [
        pytest.param(make_cases, configuration, id=f"{make_cases.__name__}-{configuration.name}")
        for make_cases in PREFIXES
        for configuration in configs_for(make_cases)
    ],
)
def test_results(make_cases, configuration, served):
    found = served(configuration.name)
    cases = [
        case
        for path in dict.fromkeys([found[0], found[-1]])
        for case in make_cases(path, configuration)
    ]
    if not cases:
        pytest.skip("the planner does not schedule this configuration that way")
    check(cases)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "configuration", MULTICAST_CONFIGS, ids=lambda configuration: configuration.name
)
def test_multicast(configuration, served):
    found = served(configuration.name)
    check(
        case
        for path in dict.fromkeys([found[0], found[-1]])
        for multicast in schedules.MULTICASTS
        for case in schedules.multicast_cases(path, configuration, multicast)
    )


@pytest.mark.parametrize("multicast", schedules.MULTICASTS, ids=str)
def test_a_forced_multicast_is_the_one_planned(multicast):
    for config in MULTICAST_CONFIGS:
        for case in schedules.multicast_cases(paths.promised(config.name)[0], config, multicast):
            reason = plan_ahead(case, "H100").reason
            assert "{}x{} blocks share their loads".format(*multicast) in reason, case


@pytest.mark.parametrize("make_cases", PREFIXES)
def test_the_planner_still_takes_each_schedule(make_cases):
    """Keeps a new fit of the cost model from turning `test_results` into skips."""
    reached = [bool(cases) for cases in cases_on_an_h100(make_cases)]
    shares = {schedules.tiny_batches: 1, schedules.streamed_waves: 1 / 6}  # Only large tiles stream
    assert sum(reached) >= len(reached) * shares.get(make_cases, 1 / 2)


def test_cluster_splits_meet_a_bias_an_activation_and_an_unaligned_output():
    cases = [case for group in cases_on_an_h100(schedules.cluster_splits) for case in group]
    assert any(case.addend == "row" and case.activation and case.n % 2 for case in cases)
