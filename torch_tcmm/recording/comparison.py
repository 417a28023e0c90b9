"""Times recorded products on tcmm and on PyTorch."""

from dataclasses import dataclass
from functools import partial

from tqdm import tqdm

from torch_tcmm.recording import replay
from torch_tcmm.recording.call import Call
from torch_tcmm.recording.product import PRODUCT_COLUMNS, Product
from torch_tcmm.recording.table import format_table
from torch_tcmm.timing import median_microseconds

_NO_OVERRIDE = "no override is active"
_TIME_COLUMNS = ("tcmm us", "PyTorch us", "gain")


@dataclass(frozen=True)
class Timing:
    """The GPU time of one call, in microseconds. Both are None if `obstacle` says why."""

    product: Product
    tcmm: float | None = None
    pytorch: float | None = None
    obstacle: str = ""

    @property
    def gain(self) -> float | None:
        """PyTorch's time over tcmm's."""
        return self.pytorch / self.tcmm if self.tcmm and self.pytorch else None


@dataclass(frozen=True, repr=False)
class Comparison:
    """A Timing for each product, those that take the most time first. It prints as a table."""

    timings: tuple[Timing, ...]

    @property
    def tcmm(self) -> float:
        """Microseconds in all the recorded calls that could be timed."""
        return sum((timing.tcmm or 0) * timing.product.count for timing in self.timings)

    @property
    def pytorch(self) -> float:
        """The same on PyTorch."""
        return sum((timing.pytorch or 0) * timing.product.count for timing in self.timings)

    @property
    def gain(self) -> float | None:
        """PyTorch's total over tcmm's, or None if nothing could be timed."""
        return self.pytorch / self.tcmm if self.tcmm else None

    def __repr__(self) -> str:
        if not self.timings:
            return "No CUDA product ran."
        header = (*PRODUCT_COLUMNS, *_TIME_COLUMNS, "why")
        table = format_table(header, map(_cells, self.timings), {"count", *_TIME_COLUMNS})
        if self.gain is None:
            return f"{table}\n\nNo product could be timed."
        return (
            f"{table}\n\nTotal GPU time of the products: {self.tcmm / 1e3:,.3f} ms with tcmm, "
            f"{self.pytorch / 1e3:,.3f} ms with PyTorch. Gain: {self.gain:.2f}x."
        )


def _cells(timing: Timing) -> tuple[str, ...]:
    product = timing.product
    if timing.gain is None:
        return (*product._cells(), "-", "-", "-", f"not timed: {timing.obstacle}")
    times = (f"{timing.tcmm:,.1f}", f"{timing.pytorch:,.1f}", f"{timing.gain:.2f}")
    note = ", so it is timed under one" if product.reason == _NO_OVERRIDE else ""
    return (*product._cells(), *times, product.reason + note)


def compare(products: list[Product], progress: bool) -> Comparison:
    shown = progress and bool(products)
    bar = tqdm(products, desc="tcmm: timing", unit=" products", leave=False, disable=not shown)
    timings = [_time(product) for product in bar]
    timings.sort(key=lambda timing: -(timing.pytorch or 0) * timing.product.count)
    return Comparison(tuple(timings))


def _time(product: Product) -> Timing:
    try:
        with replay.replaying(product):
            return Timing(product, *_microseconds(product._call))
    except replay.ObstacleError as obstacle:
        return Timing(product, obstacle=str(obstacle))


def _microseconds(call: Call) -> tuple[float, float]:
    sets = replay.rotation(call)
    runs = [replay.run_on_pytorch]
    # What an override handed to PyTorch is the same work on both sides.
    if call.plan or call.why_pytorch == _NO_OVERRIDE:
        runs.insert(0, replay.run_on_tcmm)
    times = median_microseconds([partial(run, call, sets) for run in runs])
    return times[0] / len(sets), times[-1] / len(sets)
