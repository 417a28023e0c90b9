"""What a run measures, as it is stored in JSON. Needs neither torch nor a GPU."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

OURS = "tcmm"
PYTORCH = "PyTorch"  # The family of a call that an override left to it; `config` then says why
ERROR, PEER_ERROR = "error", "cuBLAS's error"  # Figures: relative errors against float64
PEAK, COMPILING = "peak GB", "compile s"  # Figures, each followed by a candidate's name
TIE = 0.95  # A ratio of at least this is a tie or a win, given the noise of timing


def is_sweep(suite: str) -> bool:
    return suite.startswith("sweep")


def in_one_line(error: Exception) -> str:
    message = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {message[:300]}"


@dataclass
class Row:
    suite: str = ""
    label: str = ""
    # In order: tcmm, the main peer, then any further peers.
    seconds: dict[str, float] = field(default_factory=dict)
    family: str = ""
    config: str = ""
    flops: int = 0
    bytes: int = 0
    memory_bound: bool = False
    figures: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    error: str = ""
    peer_error: str = ""  # A further peer failed; the other times still count
    counts_if_handed_over: bool = False

    @property
    def ratios(self) -> dict[str, float]:
        """Each peer's time over ours."""
        return {name: t / self.seconds[OURS] for name, t in self.seconds.items() if name != OURS}

    @property
    def ratio(self) -> float:
        return next(iter(self.ratios.values()))

    @property
    def handed_over(self) -> bool:
        return self.family in ("cublas", PYTORCH)

    @property
    def counts(self) -> bool:
        """Whether summaries include the row. One handed over says nothing about tcmm's kernels."""
        is_timed = bool(self.seconds) and not self.error
        return is_timed and (self.counts_if_handed_over or not self.handed_over)


@dataclass
class Summary:
    peer: str
    counted: int
    geomean: float
    worst: float
    worst_row: str
    share_tied_or_ahead: float


def summarize(rows: list[Row]) -> list[Summary]:
    """One summary for each peer of the rows that count."""
    by_peer: dict[str, list[tuple[float, str]]] = {}
    for row in rows:
        if row.counts:
            for peer, ratio in row.ratios.items():
                by_peer.setdefault(peer, []).append((ratio, row.label))
    return [
        Summary(
            peer,
            len(entries),
            statistics.geometric_mean(ratio for ratio, _ in entries),
            *min(entries),
            statistics.fmean(ratio >= TIE for ratio, _ in entries),
        )
        for peer, entries in by_peer.items()
    ]


@dataclass
class Results:
    card: dict[str, Any]
    versions: dict[str, Any]
    commands: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    def by_suite(self) -> dict[str, list[Row]]:
        suites: dict[str, list[Row]] = {}
        for row in self.rows:
            suites.setdefault(row.suite, []).append(row)
        return suites

    def save(self, path: Path) -> None:
        summaries = {
            suite: [asdict(summary) for summary in summarize(rows)]
            for suite, rows in self.by_suite().items()
        }
        # Write, then rename, so that a run killed while saving keeps its earlier rows.
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps({**vars(self), "summaries": summaries}, default=vars) + "\n")
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        rows = [Row(**row) for row in saved["rows"]]
        return Results(saved["card"], saved["versions"], saved["commands"], rows)
