"""Runs many cases and describes each failure in one line."""

import dataclasses

import torch

from tests.support.reference import describe


def plan_summary(plan):
    return f"{plan.config or plan.kernel} split={plan.split_k} copies={','.join(plan.copies)}"


def first_line(error):
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0][:300]}"


def gpu_is_lost():
    """Whether a kernel has faulted, after which no CUDA call of this process succeeds."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def _faults(outcome):
    return outcome.wrong.any().long() + outcome.stray_bytes


def _diagnosis(outcome):
    wrong = describe(outcome.wrong, outcome.got, outcome.expected)
    stray = f"{int(outcome.stray_bytes)} stray bytes written" if outcome.stray_bytes else None
    plans = "; ".join(map(plan_summary, outcome.plans))
    return f"[{plans}] {'; '.join(filter(None, (wrong, stray)))}"


def run_together(cases):
    """Runs `cases` with one wait for the GPU. Returns the plans, and (case, fault) pairs."""
    outcomes, failures = [], []
    for case in cases:
        try:
            outcomes.append((case, case.run()))
        except (RuntimeError, ValueError, AssertionError) as error:
            failures.append((case, first_line(error)))
            if gpu_is_lost():
                return [], failures
    try:
        faults = torch.stack([_faults(o) for _, o in outcomes]).tolist() if outcomes else []
    except RuntimeError as error:
        return [], [*failures, (cases[-1], first_line(error))]
    for (case, outcome), count in zip(outcomes, faults, strict=True):
        if count:
            failures.append((case, _diagnosis(outcome)))
    return [plan for _, outcome in outcomes for plan in outcome.plans], failures


def check(cases, most_shown=4):
    """Fails unless every case gives the right result. Each gets its own seed."""
    __tracebackhide__ = True
    failures, count = [], 0
    for count, case in enumerate(cases, start=1):
        failures += run_together([dataclasses.replace(case, seed=count)])[1]
        if failures and gpu_is_lost():
            break
    assert count > 0, "no case to check"
    if failures:
        # Failures from across the list tell more about the cause than its first few.
        shown = min(most_shown, len(failures))
        picks = [failures[i * (len(failures) - 1) // max(shown - 1, 1)] for i in range(shown)]
        lines = "".join(f"\n{case} {fault}" for case, fault in picks)
        raise AssertionError(f"{len(failures)} of {count} cases failed:{lines}")
