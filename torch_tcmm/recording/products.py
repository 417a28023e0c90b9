"""Collects the distinct CUDA products of a block."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import overload

from torch_tcmm._library import ops
from torch_tcmm.recording.call import parse_call
from torch_tcmm.recording.comparison import Comparison, compare
from torch_tcmm.recording.product import PRODUCT_COLUMNS, Product
from torch_tcmm.recording.table import format_table
from torch_tcmm.recording.tuner import Verdicts, tune


class Products(Sequence[Product]):
    """The products so far, those with the most arithmetic first. It prints as a table."""

    def __init__(self, ticket: int | None = None) -> None:
        self._ticket = ticket
        self._by_identity: dict[tuple[object, ...], Product] = {}
        self._in_order: list[Product] = []

    def compare(self, *, progress: bool = True) -> Comparison:
        """Times each product on tcmm and on PyTorch, on random data in the recorded layouts.

        One that ran with no override is timed as it would run under one. `progress` shows a bar
        on standard error.
        """
        return compare(list(self), progress)

    def tune(
        self, path: str | os.PathLike[str], *, extend: bool = False, progress: bool = True
    ) -> Verdicts:
        """Times each product's candidates, PyTorch's kernel among them, and saves the winners.

        Nothing changes until ``load_tuning(path)``. The file is overwritten, unless `extend` keeps
        its entries and times only the products that it lacks.
        """
        return tune(list(self), Path(path), extend, progress)

    def __len__(self) -> int:
        return len(self._current())

    @overload
    def __getitem__(self, index: int) -> Product: ...
    @overload
    def __getitem__(self, index: slice) -> list[Product]: ...
    def __getitem__(self, index: int | slice) -> Product | list[Product]:
        return self._current()[index]

    def __iter__(self) -> Iterator[Product]:
        return iter(self._current())

    def __repr__(self) -> str:
        if not (products := self._current()):
            return "No CUDA product ran."
        rows = [(*product._cells(), product.reason) for product in products]
        calls = sum(product.count for product in products)
        ours = sum(product.count for product in products if product.plan)
        table = format_table((*PRODUCT_COLUMNS, "why"), rows, numeric={"count"})
        return f"{table}\n\n{ours:,} of {calls:,} calls ran on tcmm."

    def _current(self) -> list[Product]:
        if self._ticket is not None and (counts := ops._take_recorded(self._ticket)):
            self._add(counts)
        return self._in_order

    def _add(self, counts: Mapping[str, int]) -> None:
        for text, count in counts.items():
            product = Product.of(parse_call(text))
            self._by_identity.setdefault(product._identity(), product).count += count
        self._in_order = sorted(self._by_identity.values(), key=Product._work, reverse=True)


@contextmanager
def record() -> Iterator[Products]:
    """Collects the distinct CUDA products that run on any thread, tcmm's and PyTorch's.

    It changes no result and keeps no tensor. The replays of a CUDA graph are not seen, nor are the
    kernels that ``torch.compile`` generates.
    """
    ticket = ops._begin_recording()
    products = Products(ticket)
    try:
        yield products
    finally:
        products._current()
        products._ticket = None
        ops._end_recording(ticket)
