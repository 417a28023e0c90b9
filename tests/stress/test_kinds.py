"""Each kind's reference and bounds, against the operators' CPU forms."""

import pytest

from tests.stress.draw import Draw
from tests.stress.kinds import KINDS, Drawn
from tests.support.checking import run_together


@pytest.mark.parametrize("kind", KINDS)
def test_the_cpu_passes(kind):
    assert run_together([Drawn(kind, seed, device="cpu") for seed in range(8)])[1] == []


@pytest.mark.parametrize("kind", KINDS)
def test_results_that_are_a_tenth_too_large_fail(kind):
    def is_caught(seed):
        trial = KINDS[kind].trial(Draw(seed, "cpu"), None)
        spoilt = trial._replace(call=lambda: [(1.1 * r).to(r.dtype) for r in trial.call()])
        return bool(spoilt.run().wrong.any())

    assert sum(map(is_caught, range(4))) >= 3
