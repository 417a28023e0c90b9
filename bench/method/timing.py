"""Times candidates in alternation, and takes the median of each."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch

from bench.method.card import Call, Card

GRAPH_SECONDS = 2e-3  # A graph this long makes the overhead of its launch negligible
SHORTEST_GRAPH_SECONDS = 4e-4  # For a budget too small for such graphs
MOST_CALLS_IN_GRAPH = 96
FEWEST_ROUNDS = 5
MOST_ROUNDS = 40
HOST_CALLS_IN_LOOP = 300
COPY_BYTES = 1 << 30

Stopwatch = Callable[[Sequence[Call]], list[float]]


def alternate(stopwatch: Stopwatch, calls: Mapping[str, Call], budget: float) -> dict[str, float]:
    """Each call's median time, over about `budget` seconds in all.

    GPU clocks fall under load, so the calls alternate, in an order that reverses every round.
    """
    names = list(calls)
    warm_up = sum(stopwatch(list(calls.values())))
    rounds = min(max(int(budget / warm_up), FEWEST_ROUNDS), MOST_ROUNDS)
    turns = [name for index in range(rounds) for name in names[:: -1 if index % 2 else 1]]
    # The first call starts on an idle GPU, so an extra one runs first and its time is dropped.
    times = stopwatch([calls[name] for name in [names[-1], *turns]])[1:]
    return {
        name: statistics.median(t for turn, t in zip(turns, times, strict=True) if turn == name)
        for name in names
    }


def time_in_graphs(
    card: Card,
    candidates: Mapping[str, Sequence[Call]],
    budget: float,
    contexts: Mapping[str, Callable[[], AbstractContextManager[None]]] | None = None,
) -> dict[str, float]:
    """The time per call of each candidate. A candidate is a list of calls, one per input set.

    A candidate that `contexts` names is captured inside its context.
    """
    affordable = budget / (len(candidates) * (FEWEST_ROUNDS + 1))
    graph_seconds = min(max(affordable, SHORTEST_GRAPH_SECONDS), GRAPH_SECONDS)
    replays, lengths = {}, {}
    for name, calls in candidates.items():
        with (contexts or {}).get(name, nullcontext)():
            _, estimate = card.seconds([calls[0], calls[-1]])
            wanted = min(graph_seconds / estimate, MOST_CALLS_IN_GRAPH)
            rotations = list(calls) * math.ceil(wanted / len(calls))
            replays[name], lengths[name] = card.capture(rotations), len(rotations)
    medians = alternate(card.seconds, replays, budget)
    return {name: seconds / lengths[name] for name, seconds in medians.items()}


def time_on_host(card: Card, call: Call) -> float:
    """The wall time of `call` and of the kernels that it launches."""
    card.synchronize()
    start = time.perf_counter()
    call()
    card.synchronize()
    return time.perf_counter() - start


def loop_on_host(card: Card, function: Callable[..., object], *arguments: object) -> float:
    """The wall time of one call in an eager loop."""

    def loop() -> None:
        for _ in range(HOST_CALLS_IN_LOOP):
            function(*arguments)

    return time_on_host(card, loop) / HOST_CALLS_IN_LOOP


def measure_bandwidth(card: Card) -> float:
    """The bytes per second of a large copy, counting reads and writes."""
    source = torch.empty(COPY_BYTES // 4, device=card.device).normal_()
    copy = partial(torch.empty_like(source).copy_, source)
    return 2 * COPY_BYTES / alternate(card.seconds, {"copy": copy}, budget=0.02)["copy"]
