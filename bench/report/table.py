"""Rows and summaries as text."""

from collections.abc import Iterator

from bench.report.results import (
    ERROR,
    OURS,
    PEER_ERROR,
    PYTORCH,
    TIE,
    Row,
    Summary,
    is_sweep,
    summarize,
)
from bench.suites import Suite

LABEL_WIDTH = 40
COLUMNS = f"{'tcmm us':>9}{'peer us':>9}{'ratio':>7}{'TFLOP/s':>8}{'TB/s':>6}{'bw':>5}  ran"
HEADER = " " * (2 + LABEL_WIDTH) + COLUMNS


def what_ran(row: Row) -> str:
    name = f"{PYTORCH}: {row.config}" if row.family == PYTORCH else row.config or row.family
    return f"{name} (not counted)" if row.handed_over and not row.counts else name


def format_row(row: Row, bandwidth: float) -> str:
    parts = [row.label.ljust(LABEL_WIDTH)]
    if row.seconds:
        ours, peer, *_ = row.seconds.values()
        tflops = f"{row.flops / ours / 1e12:.1f}" if row.flops else ""
        terabytes = f"{row.bytes / ours / 1e12:.2f}" if row.bytes else ""
        share = f"{row.bytes / ours / bandwidth:.0%}" if row.memory_bound else ""
        parts[0] += f"{ours * 1e6:9.1f}{peer * 1e6:9.1f}{row.ratio:7.2f}"
        parts[0] += f"{tflops:>8}{terabytes:>6}{share:>5}"
        parts.append(what_ran(row))
        parts += [f"{ratio:.2f} over {name}" for name, ratio in list(row.ratios.items())[1:]]
    parts += [f"{name} {value:.4g}" for name, value in row.figures.items()]
    parts += [f"FAILED: {error}" for error in (row.error, row.peer_error) if error]
    return "  " + "  ".join(filter(None, parts)).rstrip()


def verdict(is_met: bool, target: str) -> str:
    return f" ({'meets' if is_met else 'MISSES'} {target})"


def against(value: float, target: float | None) -> str:
    return f"{value:.2f}" + ("" if target is None else verdict(value >= target, f"{target:g}"))


def format_share(share: float, target: float | None) -> str:
    text = f"{share:.1%} reach {TIE}"
    return text if target is None else text + verdict(share >= target, f"{target:.0%}")


def format_errors(rows: list[Row], limit: float) -> str:
    errors = [(row.figures[ERROR], row.figures[PEER_ERROR]) for row in rows if row.counts]
    worst = max(ours / theirs for ours, theirs in errors)
    return f"error at most {worst:.2f} of cuBLAS's" + verdict(worst <= limit, f"{limit:g}")


def format_costs(rows: list[Row], peer: str, limits: dict[str, float]) -> Iterator[str]:
    for cost, limit in limits.items():
        ours, theirs = f"{cost} {OURS}", f"{cost} {peer}"
        measured = [row.figures for row in rows if {ours, theirs} <= row.figures.keys()]
        if measured:
            worst = max(figures[ours] / figures[theirs] for figures in measured)
            yield f"{cost} at most {worst:.3f} of its" + verdict(worst <= limit, f"{limit:g}")


def format_ratios(summary: Summary, geomean: float | None, worst: float | None) -> str:
    text = f"{against(summary.geomean, geomean)} over {summary.peer}"
    if summary.counted > 1:
        text += f", worst {against(summary.worst, worst)} at {summary.worst_row}"
    return text


def format_summary(name: str, suite: Suite, rows: list[Row]) -> str:
    parts = []
    if summaries := summarize(rows):
        main, *others = summaries
        parts.append(format_ratios(main, suite.geomean_target, suite.worst_target))
        parts += format_costs(rows, main.peer, suite.cost_limits)
        parts += [f"{other.geomean:.2f} over {other.peer}" for other in others]
        if is_sweep(name):
            parts.append(format_share(main.share_tied_or_ahead, suite.share_target))
        if suite.error_limit is not None:
            parts.append(format_errors(rows, suite.error_limit))
    for family, fate in (("cublas", "ran on cuBLAS"), (PYTORCH, "left to PyTorch")):
        if count := sum(OURS in row.seconds and row.family == family for row in rows):
            parts.append(f"{count} of {len(rows)} {fate}")
    if failed := sum(bool(row.error) for row in rows):
        parts.append(f"{failed} of {len(rows)} FAILED")
    if failed := sum(bool(row.peer_error) for row in rows):
        parts.append(f"a peer FAILED in {failed} of {len(rows)}")
    return f"{name:17}" + ("; ".join(parts) or f"{len(rows)} passed")
