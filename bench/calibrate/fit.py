"""Fits the cost model's constants to timings from an H100. Needs no GPU."""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import gmean

from bench.calibrate.constants import Constant, read_constants, write_constants
from bench.calibrate.model import TIMINGS, FitError, Samples, Vector, built_costs

# How strongly a constant that the timings say little about stays where it was.
INERTIA = 0.15
# The share that is forgiven of an error common to a case's candidates: it changes no choice.
FORGIVEN = 0.7
# The weight of what the chosen candidate loses, beside the errors of the estimates.
REGRET_WEIGHT = 6
# Estimates that differ by this fraction count as a toss-up, which makes the regret smooth.
TOSS_UP = 0.02
# A case is listed if its choice takes this many times as long as the fastest candidate.
WORTH_LISTING = 1.15


def residuals(samples: Samples, costs: Vector) -> Vector:
    """Each estimate's weighted error, then each case's expected regret. All are logarithms."""
    behind = np.log(samples.microseconds / samples.best[samples.case_of])
    errors = np.log(samples.estimates(costs) / samples.microseconds)
    weights = np.exp(-2 * behind)  # Candidates near the best matter most
    common = samples.case_sums(weights * errors) / samples.case_sums(weights)
    own = errors - FORGIVEN * common[samples.case_of]
    # Taking a slow candidate for fast is the costly mistake, however slow it is.
    own *= np.where(own < 0, np.sqrt(weights), weights)

    scores = behind + errors
    scores -= np.minimum.reduceat(scores, samples.starts)[samples.case_of]
    chances = np.exp(-scores / TOSS_UP)
    regret = samples.case_sums(chances * behind) / samples.case_sums(chances) + 1e-4
    # The root keeps small regrets from vanishing when they are squared.
    return np.concatenate([own, REGRET_WEIGHT * (regret + 0.1 * np.sqrt(regret))])


def fit(samples: Samples, start: Vector, free: list[int], evaluations: int) -> Vector:
    """Solves for the free constants' factors. As logarithms, these keep a sign, and a 0 at 0."""

    def shifted(shifts: Vector) -> Vector:
        costs = start.copy()
        costs[free] *= np.exp(shifts)
        return costs

    def objective(shifts: Vector) -> Vector:
        return np.concatenate([residuals(samples, shifted(shifts)), INERTIA * shifts])

    return shifted(least_squares(objective, np.zeros(len(free)), max_nfev=evaluations).x)


def idle_constants(samples: Samples, constants: list[Constant], costs: Vector) -> list[str]:
    """Those that change no case's choice, whether they are zeroed or doubled."""
    chosen = samples.chosen(costs)

    def decides(index: int, factor: float) -> bool:
        changed = costs.copy()
        changed[index] *= factor
        return not np.array_equal(samples.chosen(changed), chosen)

    return [
        constant.name
        for index, constant in enumerate(constants)
        if costs[index] and not decides(index, 0) and not decides(index, 2)
    ]


def summary(samples: Samples, costs: Vector) -> str:
    regrets = samples.regrets(costs)
    return f"mean {gmean(regrets):.4f}, worst {regrets.max():.2f} over {len(regrets)} cases"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.calibrate.fit", description=__doc__)
    add = parser.add_argument
    add("timings", nargs="*", type=Path, default=[TIMINGS / "fit.txt"], help="from tcmm_measure")
    add("--held-out", type=Path, default=TIMINGS / "held_out.txt", help="judges the result")
    add("--evaluations", type=int, default=25, help="the solver's limit (default: %(default)s)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="fit the constants so named")
    add("--write", action="store_true", help="put the constants into the headers in csrc/plan")
    return parser


def run(arguments: argparse.Namespace) -> None:
    constants, start = read_constants(), built_costs()
    if [constant.value for constant in constants] != start.tolist():
        raise FitError("the headers' constants are not those that were built; run `make calibrate`")
    samples, held_out = Samples(arguments.timings), Samples([arguments.held_out])
    free = [i for i, constant in enumerate(constants) if arguments.only.search(constant.name)]
    if not free:
        raise FitError(f"no constant's name matches {arguments.only.pattern!r}")
    fitted = fit(samples, start, free, arguments.evaluations)

    print("The chosen candidate's time over the fastest timed one's:")
    for label, costs in (("the source's constants", start), ("the fitted constants", fitted)):
        print(f"  {label}: {summary(samples, costs)}; held out: {summary(held_out, costs)}")
    print(f"Cases that lose more than {WORTH_LISTING} with the fitted constants:")
    choices = zip(samples.cases, samples.chosen(fitted), samples.regrets(fitted), strict=True)
    for case, sample, regret in choices:
        if regret > WORTH_LISTING:
            print(f"  {case}: {samples.names[sample]} takes {regret:.2f}")
    print("Constants that decide no case:", *idle_constants(samples, constants, fitted), sep="\n  ")
    if arguments.write:
        write_constants(constants, fitted.tolist())


def main(argv: list[str]) -> int:
    parser = make_parser()
    arguments = parser.parse_args(argv)
    if arguments.evaluations < 1:
        parser.error(f"--evaluations must be at least 1, not {arguments.evaluations}")
    try:
        run(arguments)
    except FitError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
