"""Draws the charts of a saved run. Needs no GPU."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bench.report.labels import JOBS, job_and_work, peer_name
from bench.report.results import OURS, TIE, Results, Row, is_sweep, summarize

BLUE, ORANGE = "#2a6fbb", "#d9722b"
FP8_LOSS = "fp8-loss"  # Its model and its steps differ from the other curves', so it is drawn apart

# The default selection, which is that of docs/: the README's bars, then the charts beside them.
README_BARS = (
    *("compiled-models", "cross-entropy", "experts-training", "fp8-layers", "fp8-small-layers"),
    *("layers-bf16", "int4-llama", "int4-decode", "int4-prefill", "experts-decode", "fp8-decode"),
    *("decode", "fp16x3", "layers-tf32", "layers-fp32", "sweep-fp32", "decode-invariant"),
    *("dense", "odd", "sweep-bf16"),
)
OTHER_CHARTS = ("sweep", "loss", FP8_LOSS)


@dataclass(frozen=True)
class Bar:
    job: str
    work: str
    peer: str
    mean: float
    ratios: list[float]


def bar_of(suite: str, rows: list[Row]) -> Bar:
    """Against the fastest of the peers that ran the most rows."""
    best = min(summarize(rows), key=lambda summary: (-summary.counted, summary.geomean))
    ratios = [row.ratios[best.peer] for row in rows if row.counts and best.peer in row.seconds]
    return Bar(*job_and_work(suite), peer_name(suite, best.peer), best.geomean, ratios)


def mark_ratios(axis: Axis, low: float, high: float) -> None:
    if high / low < 4:
        steps: tuple[float, ...] = (1, 1.25, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)
    else:
        steps = (1, 1.5, 2, 3, 5, 7) if high / low < 20 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}x")
    axis.set_minor_locator(LogLocator(subs=()))


def lines_of(bars: list[Bar]) -> list[Bar | str]:
    """The bars, under a heading for each job."""
    lines: list[Bar | str] = []
    for job in JOBS:
        if of_job := [bar for bar in bars if bar.job == job]:
            lines += [job, *of_job]
    return lines


def draw_speed(axes: Axes, lines: list[Bar | str]) -> None:
    def write(place: float, side: int, points: int, text: str, **style: Any) -> None:
        """In the left margin or the right one, at a distance from the plot."""
        frame = axes.get_yaxis_transform()
        axes.annotate(
            text, (side, place), (points, 0), frame, "offset points", va="center", **style
        )

    def write_columns(place: int, mean: str, worst: str, peer: str, **style: Any) -> None:
        write(place, 1, 40, mean, ha="right", **style)
        write(place, 1, 82, worst, ha="right", **style)
        write(place, 1, 94, peer, **style)

    write_columns(0, "Mean", "Worst", "Over", weight="bold")
    every_ratio = [1.0]
    for place, line in enumerate(lines):
        if isinstance(line, str):
            write(place, 0, -6, line, ha="right", weight="bold")
            continue
        worst = min(line.ratios)
        colour = BLUE if line.mean >= 1 else ORANGE
        axes.barh(place, line.mean - 1, left=1, height=0.65, color=colour)
        places = [place] * len(line.ratios)
        axes.plot(line.ratios, places, ".", color="black", alpha=0.3, markersize=3)
        axes.plot(worst, place, "D", color=ORANGE, markeredgecolor="black", markersize=5)
        write(place, 0, -6, line.work, ha="right")
        write_columns(place, f"{line.mean:.2f}", f"{worst:.2f}", line.peer)
        every_ratio += line.ratios
    axes.axvline(1, color="black", linewidth=0.8)
    # A few lucky cases would squeeze every bar, so the axis ends soon after the longest one.
    longest = max(line.mean for line in lines if isinstance(line, Bar))
    low, high = min(every_ratio) * 0.9, min(max(every_ratio), 1.4 * max(longest, 1)) * 1.05
    axes.set(xscale="log", xlim=(low, high), ylim=(len(lines) - 0.4, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(
        "The peer's time over tcmm's. Above 1, tcmm is faster.\n"
        "Bar: geometric mean. Diamond: the worst case. Dots: the other cases within the scale."
    )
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


def draw_charts(results: Results, folder: Path, sweeps_as_bars: Sequence[str] = ()) -> None:
    """Writes whichever of speed.png, loss.png, fp8-loss.png and the sweeps' charts it can."""
    folder.mkdir(parents=True, exist_ok=True)
    timed = {name: rows for name, rows in results.by_suite().items() if summarize(rows)}
    apart = [name for name in timed if is_sweep(name) and name not in sweeps_as_bars]
    lines = lines_of([bar_of(name, rows) for name, rows in timed.items() if name not in apart])
    losses = [row for row in results.rows if row.curves and row.suite != FP8_LOSS]
    fp8_losses = [row for row in results.rows if row.curves and row.suite == FP8_LOSS]
    charts: list[tuple[str, Callable[[Axes, Any], None], Any, tuple[float, float]]] = [
        ("speed", draw_speed, lines, (10.5, 1.3 + 0.24 * len(lines))),
        *((name, draw_sweep, timed[name], (8, 4.5)) for name in apart),
        ("loss", draw_loss, losses, (8, 4)),
        (FP8_LOSS, draw_loss, fp8_losses, (8, 4)),
    ]
    for name, draw, data, size in charts:
        if data:
            figure = Figure(figsize=size, layout="constrained")
            axes = figure.subplots()
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_title(f"tcmm on {results.card['name']}, torch {results.versions['torch']}")
            draw(axes, data)
            figure.savefig(folder / f"{name}.png", dpi=130)
            print(f"Drew {folder / name}.png")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.charts", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON that python -m bench wrote")
    parser.add_argument(
        "suites", nargs="*", help="the suites to draw, or all (default: those shown in docs/)"
    )
    parser.add_argument("--output", type=Path, help="a folder (default: that of the results)")
    arguments = parser.parse_args(argv)
    results = Results.load(arguments.results)
    suites = results.by_suite()
    names = list(suites) if arguments.suites == ["all"] else arguments.suites
    chosen = names or [*README_BARS, *OTHER_CHARTS]
    if missing := [name for name in chosen if name not in suites]:
        parser.error(f"the results lack {missing}; name 'all', or some of {list(suites)}")
    results.rows = [row for name in chosen for row in suites[name]]
    draw_charts(results, arguments.output or arguments.results.parent, () if names else README_BARS)


if __name__ == "__main__":
    main()
