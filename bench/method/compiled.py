"""Adds torch.compile as a peer. It runs last, so it cannot disturb the row's other timings."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from bench.report.results import OURS, Row, in_one_line

COMPILED = "torch.compile"


@contextmanager
def forgetting_graphs() -> Iterator[None]:
    try:
        yield
    finally:
        torch.compiler.reset()  # Its caches would keep a model alive during the next row


def add_further_peer(row: Row, name: str, time_beside_ours: Callable[[], dict[str, float]]) -> None:
    """Adds a peer's time to a finished row, or the reason why it failed."""
    try:
        seconds = time_beside_ours()
        # GPU clocks drift, so this time compares only with the tcmm time taken alongside it.
        # Rescale it to the row's earlier tcmm time, which keeps that ratio.
        row.seconds[name] = row.seconds[OURS] * seconds[name] / seconds[OURS]
    except Exception as error:  # The row's other times stay valid if the compiler fails
        traceback.print_exc()  # The row keeps only the first line, which seldom names the cause
        row.peer_error = f"{name}: {in_one_line(error)}"


@forgetting_graphs()
def add_compiled_peer(
    row: Row, eager: Any, time_beside_ours: Callable[[Any], dict[str, float]]
) -> None:
    add_further_peer(row, COMPILED, lambda: time_beside_ours(torch.compile(eager, dynamic=False)))
