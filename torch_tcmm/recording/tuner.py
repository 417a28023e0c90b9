"""Times the candidates for recorded products, and saves the winners."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from torch_tcmm._library import ops
from torch_tcmm.recording import replay
from torch_tcmm.recording.call import Call
from torch_tcmm.recording.product import PRODUCT_COLUMNS, Product
from torch_tcmm.recording.table import format_table
from torch_tcmm.timing import median_microseconds
from torch_tcmm.tuning import file
from torch_tcmm.tuning.file import Card, Entry, Members

# The fastest of many noisy timings is partly lucky, so it must beat the planner's by this factor.
_LEAST_GAIN = 1.02
_TIME_COLUMNS = ("untuned us", "tuned us", "PyTorch us")


@dataclass(frozen=True)
class Verdict:
    """What tuning found for a product, in microseconds a call, or the `obstacle` to timing it.

    `untuned` is the time of the planner's choice, and `tuned` that of tcmm's fastest. `winner` is
    the latter's configuration, or ``"PyTorch"``. `pytorch` is None if PyTorch could not compete.
    """

    product: Product
    winner: str | None = None
    untuned: float | None = None
    tuned: float | None = None
    pytorch: float | None = None
    obstacle: str = ""


@dataclass(frozen=True, repr=False)
class Verdicts:
    """A Verdict for each product. It prints as a table."""

    verdicts: tuple[Verdict, ...]
    path: Path

    def __repr__(self) -> str:
        if not self.verdicts:
            return f"No CUDA product ran, so {self.path} gained no entry."
        header = (*PRODUCT_COLUMNS[:-1], *_TIME_COLUMNS, "winner")
        table = format_table(header, map(_cells, self.verdicts), {"count", *_TIME_COLUMNS})
        tuned = sum(verdict.winner is not None for verdict in self.verdicts)
        return f"{table}\n\nTuned {tuned:,} of {len(self.verdicts):,} products into {self.path}."


def _cells(verdict: Verdict) -> tuple[str, ...]:
    times = (verdict.untuned, verdict.tuned, verdict.pytorch)
    return (
        *verdict.product._cells()[:-1],
        *("-" if time is None else f"{time:,.1f}" for time in times),
        verdict.winner or f"not timed: {verdict.obstacle}",
    )


@dataclass
class Contest:
    """The products that the planner sees as one task, and which so get one winner."""

    card: Card
    task: Members
    choices: list[Members]  # The planner's own comes first
    products: list[Product] = field(default_factory=list)
    meets_pytorch: list[bool] = field(default_factory=list)


def tune(products: list[Product], path: Path, extend: bool, progress: bool) -> Verdicts:
    file.check_writable(path)
    tuning: file.Tuning = {}
    if extend and file.has_content(path):
        with suppress(file.OtherBuildError):
            tuning = file.read(path)
    known = {_key(card, entry.task) for card, entries in tuning.items() for entry in entries}
    contests, verdicts = _contests_of(products)
    shown = progress and bool(contests)
    for contest in tqdm(contests, "tcmm: tuning", unit=" tasks", leave=False, disable=not shown):
        try:
            if _key(contest.card, contest.task) in known:
                raise replay.ObstacleError("the file has it already")
            times = [_time(contest, index) for index in range(len(contest.products))]
        except replay.ObstacleError as obstacle:
            verdicts += [Verdict(product, obstacle=str(obstacle)) for product in contest.products]
            continue
        entry, judged = judge(contest, times)
        tuning.setdefault(contest.card, []).append(entry)
        verdicts += judged
    file.write(path, tuning)
    verdicts.sort(key=lambda verdict: -(verdict.untuned or 0) * verdict.product.count)
    return Verdicts(tuple(verdicts), path)


def judge(contest: Contest, times: list[list[float]]) -> tuple[Entry, list[Verdict]]:
    """`times` has a row for each product: each choice's time, then PyTorch's if it competed."""
    rows = list(zip(contest.products, times, contest.meets_pytorch, strict=True))
    totals = [
        sum(product.count * row[index] for product, row, _ in rows)
        for index in range(len(contest.choices))
    ]
    best = totals.index(min(totals)) if min(totals) * _LEAST_GAIN < totals[0] else 0
    leads = [product.count * (row[-1] - row[best]) for product, row, met in rows if met]
    entry = Entry(contest.task, contest.choices[best], sum(leads) > 0 if leads else None)
    verdicts = []
    for product, row, met in rows:
        winner = "PyTorch" if met and not entry.beats_pytorch else entry.choice["config"]
        verdicts.append(Verdict(product, winner, row[0], row[best], row[-1] if met else None))
    return entry, verdicts


def _key(card: Card, task: Members) -> tuple[Card, str]:
    return card, json.dumps(task, sort_keys=True)


def _contests_of(products: list[Product]) -> tuple[list[Contest], list[Verdict]]:
    """Also returns the verdicts of the products that have nothing to time."""
    contests: dict[tuple[Card, str], Contest] = {}
    verdicts = []
    for product in products:
        try:
            found, meets_pytorch = _ask_planner(product)
        except replay.ObstacleError as obstacle:
            verdicts.append(Verdict(product, obstacle=str(obstacle)))
            continue
        contest = contests.setdefault(_key(found.card, found.task), found)
        contest.products.append(product)
        contest.meets_pytorch.append(meets_pytorch)
    return list(contests.values()), verdicts


def _ask_planner(product: Product) -> tuple[Contest, bool]:
    """Runs the product once, to learn its task, its candidates and whether PyTorch is one."""
    call = product._call
    if "addbmm" in call.operator:
        raise replay.ObstacleError("addbmm runs as several products")
    with replay.replaying(product), _trial():
        generator = torch.Generator(torch.device("cuda", call.device))
        replay.run_on_tcmm(_as_a_layer(call), [replay.random_tensors(call, generator)])
        task, choices, meets_pytorch = ops._tried_task()
    if not choices:
        raise replay.ObstacleError("tcmm has no choice of kernels for it")
    members = [file.from_library(choice) for choice in choices]
    return Contest(Card.at(call.device), file.from_library(task), members), meets_pytorch


def _time(contest: Contest, index: int) -> list[float]:
    product = contest.products[index]
    with replay.replaying(product):
        return _microseconds(contest, product._call, contest.meets_pytorch[index])


def _microseconds(contest: Contest, call: Call, meets_pytorch: bool) -> list[float]:
    sets = replay.rotation(call)

    def run_choice(choice: Members) -> None:
        with _trial(file.to_library(contest.task), file.to_library(choice)):
            replay.run_on_tcmm(call, sets)

    runs = [partial(run_choice, choice) for choice in contest.choices]
    if meets_pytorch:
        runs.append(partial(replay.run_on_pytorch, call, sets))
    return [time / len(sets) for time in median_microseconds(runs)]


def _as_a_layer(call: Call) -> Call:
    """A direct call's entry also serves a converted layer, which PyTorch may compete for."""
    return replace(call, forced_kernel=call.forced_kernel or "any")


@contextmanager
def _trial(
    task: dict[str, str] | None = None, choice: dict[str, str] | None = None
) -> Iterator[None]:
    ops._begin_trial(task, choice)
    try:
        yield
    finally:
        ops._end_trial()
