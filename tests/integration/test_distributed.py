"""DDP, FSDP2 and DTensor. The checks themselves are in two_ranks.py."""

import json

import pytest

from tests.integration import two_ranks
from tests.integration.processes import run_python

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("two_ranks")]


@pytest.fixture(scope="module")
def failures_by_rank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    run_python("-m", two_ranks.__name__, folder)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(two_ranks.RANKS)]


@pytest.mark.parametrize("check", two_ranks.CHECKS)
def test_on_two_processes(check, failures_by_rank):
    for failures in failures_by_rank:
        if failures[check] is None:
            pytest.skip("a package that it needs is missing")
        if failures[check]:
            pytest.fail(failures[check], pytrace=False)
