"""Draws the charts of a saved run. Needs no GPU."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bench.report.results import OURS, TIE, Results, Row, is_sweep, summarize

BLUE, ORANGE = "#2a6fbb", "#d9722b"
FP8_LOSS = "fp8-loss"  # Its model and its steps differ from the other curves', so it is drawn apart


def mark_ratios(axis: Axis, low: float, high: float) -> None:
    steps = (1, 1.25, 1.5, 2, 3, 4, 5, 6, 7, 8, 9) if high / low < 8 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}x")
    axis.set_minor_locator(LogLocator(subs=()))


def draw_speed(axes: Axes, suites: dict[str, list[Row]]) -> None:
    labels, every_ratio = [], [1.0]
    for place, (name, rows) in enumerate(suites.items()):
        summary = summarize(rows)[0]
        ratios = [row.ratio for row in rows if row.counts]
        colour = BLUE if summary.geomean >= 1 else ORANGE
        axes.barh(place, summary.geomean - 1, left=1, height=0.65, color=colour)
        axes.plot(ratios, [place] * len(ratios), ".", color="black", alpha=0.5, markersize=4)
        text = f"  {summary.geomean:.2f}x"
        axes.annotate(text, (max(1, *ratios), place), va="center", fontsize=9)
        labels.append(name if summary.peer == "torch" else f"{name} (over {summary.peer})")
        every_ratio += ratios
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels)
    low, high = min(every_ratio) * 0.9, max(every_ratio) ** 1.15 * 1.1
    axes.set(xscale="log", xlim=(low, high), ylim=(len(labels) - 0.4, -0.6))
    axes.set_xlabel("Speed over PyTorch: geometric mean, and a dot for each row")
    mark_ratios(axes.xaxis, low, high)


def draw_sweep(axes: Axes, rows: list[Row]) -> None:
    counted = [row for row in rows if row.counts]
    summary = summarize(counted)[0]
    ratios = [row.ratio for row in counted]
    kind = rows[0].suite.partition("-")[2] or "bf16"
    colours = [BLUE if ratio >= TIE else ORANGE for ratio in ratios]
    axes.scatter([row.flops for row in counted], ratios, s=12, c=colours)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", yscale="log", ylabel="Speed over PyTorch")
    axes.set_xlabel(
        f"Operations in the product\n{summary.share_tied_or_ahead:.1%} of {len(counted)} random "
        f"{kind} products reach {TIE}x; geometric mean {summary.geomean:.2f}x, "
        f"worst {summary.worst:.2f}x"
    )
    mark_ratios(axes.yaxis, min(ratios), max(ratios))


def draw_loss(axes: Axes, rows: list[Row]) -> None:
    for row in rows:
        for name, curve in row.curves.items():
            axes.plot(curve, "-" if name == OURS else "--", label=f"{row.label}, {name}")
    axes.set(xlabel="Step", ylabel="Training loss")
    axes.legend(frameon=False)


def draw_charts(results: Results, folder: Path) -> None:
    """Writes whichever of speed.png, loss.png, fp8-loss.png and the sweeps' charts it can."""
    folder.mkdir(parents=True, exist_ok=True)
    timed = {name: rows for name, rows in results.by_suite().items() if summarize(rows)}
    sweeps = {name: timed.pop(name) for name in list(timed) if is_sweep(name)}
    losses = [row for row in results.rows if row.curves and row.suite != FP8_LOSS]
    fp8_losses = [row for row in results.rows if row.curves and row.suite == FP8_LOSS]
    charts: list[tuple[str, Callable[[Axes, Any], None], Any, float]] = [
        ("speed", draw_speed, timed, 1.3 + 0.27 * len(timed)),
        *((name, draw_sweep, rows, 4.5) for name, rows in sweeps.items()),
        ("loss", draw_loss, losses, 4),
        (FP8_LOSS, draw_loss, fp8_losses, 4),
    ]
    for name, draw, data, height in charts:
        if data:
            figure = Figure(figsize=(8, height), layout="constrained")
            axes = figure.subplots()
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_title(f"tcmm on {results.card['name']}, torch {results.versions['torch']}")
            draw(axes, data)
            figure.savefig(folder / f"{name}.png", dpi=130)
            print(f"Drew {folder / name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.charts", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON that python -m bench wrote")
    parser.add_argument("suites", nargs="*", help="the suites to draw, in order (default: all)")
    parser.add_argument("--output", type=Path, help="a folder (default: that of the results)")
    arguments = parser.parse_args()
    results = Results.load(arguments.results)
    suites = results.by_suite()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"the results lack {sorted(unknown)}; they hold {list(suites)}")
    results.rows = [row for name in arguments.suites or suites for row in suites[name]]
    draw_charts(results, arguments.output or arguments.results.parent)


if __name__ == "__main__":
    main()
