"""Runs suites row by row, and saves the results as they come."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

from bench.measurements.settings import Measure, Settings
from bench.method.card import Card
from bench.report.results import Results, Row, in_one_line
from bench.report.table import format_row
from bench.suites import Suite

LONG_SUITE = 50  # Past this many rows, only progress, failures and the worst rows are printed
WORST_ROWS_SHOWN = 12
SECONDS_BETWEEN_SAVES = 2  # Saving a thousand rows takes about as long as timing a small one


class GpuFaultError(Exception):
    """A kernel faulted, and this process can no longer use the GPU."""


def attempt(measure: Measure, card: Card, settings: Settings) -> Row:
    try:
        torch.manual_seed(0)
        return measure(card, settings)
    except Exception as error:  # One row's failure should not cost the other rows
        return Row(error=in_one_line(error))


def run_suite(
    name: str, suite: Suite, card: Card, settings: Settings, results: Results, path: Path
) -> None:
    """Measures the rows that `results` lacks."""
    done = Counter(row.label for row in results.rows if row.suite == name)
    missing = []
    for label, measure in suite.rows:
        done[label] -= 1  # Labels are counted, because the sweep may draw a product twice
        if done[label] < 0:
            missing.append((label, measure))
    if not missing:
        return
    settings = replace(
        settings,
        options=suite.options | settings.options,
        budget=settings.budget * suite.share_of_budget,
    )
    bandwidth = results.card["bandwidth"]
    long = len(suite.rows) > LONG_SUITE
    print(name, *(f"{option}={value}" for option, value in settings.options.items()), flush=True)
    start = saved = time.perf_counter()
    if suite.prepare:
        suite.prepare([label for label, _ in missing], card, settings)
    for number, (label, measure) in enumerate(missing, 1):
        row = replace(attempt(measure, card, settings), suite=name, label=label)
        row.counts_if_handed_over = suite.counts_handed_over
        results.rows.append(row)
        failed = row.error or row.peer_error
        if failed or number == len(missing) or time.perf_counter() > saved + SECONDS_BETWEEN_SAVES:
            results.save(path)
            saved = time.perf_counter()
        if row.error or not long:
            print(format_row(row, bandwidth), flush=True)
        elif number % LONG_SUITE == 0:
            print(f"  {number} of {len(missing)}", flush=True)
        if failed and not card.is_alive():
            raise GpuFaultError
    if long:
        counted = [row for row in results.by_suite()[name] if row.counts]
        for row in sorted(counted, key=lambda row: row.ratio)[:WORST_ROWS_SHOWN]:
            print(format_row(row, bandwidth))
    card.release_memory()
    print(f"  {time.perf_counter() - start:.1f} s", flush=True)
