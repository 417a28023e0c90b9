"""Times tcmm beside its peers. A ratio is the peer's time over tcmm's, so above 1 tcmm wins."""

import argparse
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import torch

from bench.measurements.settings import Settings
from bench.method.card import Card
from bench.method.timing import measure_bandwidth
from bench.report.results import Results
from bench.report.table import HEADER, format_summary
from bench.runner import GpuFaultError, run_suite
from bench.shapes import LAYOUTS, Shape
from bench.suites import Suite, products, select, suite_groups
from torch_tcmm._library import BUILD_INFO

DTYPES = ("bfloat16", "float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64")
MOST_RESTARTS = 2


def sizes(text: str) -> list[int]:
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*){2,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not MxNxK or BATCHxMxNxK, each at least 1")
    return [1, *map(int, text.split("x"))][-4:]


def make_parser() -> argparse.ArgumentParser:
    groups = [f"  {name:10}{' '.join(suites)}" for name, suites in suite_groups(seed=0).items()]
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="\n".join(["groups and their suites:", *groups, "  all"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="suites or groups (default: half)")
    add("--shape", type=sizes, action="append", default=[], metavar="[Bx]MxNxK", help="repeatable")
    add("--dtype", choices=DTYPES, default=DTYPES[0], help="of --shape")
    add("--layout", choices=LAYOUTS, default="NN", help="of --shape; NT is x @ w.T")
    add("--kernel", help="force a family or a configuration")
    add("--precision", help="the float32 mode, or fp8")
    add("--batch-invariant", action="store_const", const=True)
    add("--compile", action="store_true", help="add torch.compile as a peer, or max-autotune")
    add("--jobs", type=int, default=Settings.jobs, help="cold compiles at a time; 0 reuses caches")
    add("--match", type=re.compile, default="", metavar="REGEX", help="keep the rows so labelled")
    add("--seed", type=int, default=1, help="of the shapes that are drawn (default: 1)")
    add("--seconds", type=float, default=Settings.budget, help="of timing for each row")
    add("--output", type=Path, default="bench-results/results.json", help="charts go beside it")
    add("--resume", action="store_true", help="keep the rows that the output already has")
    add("--no-charts", action="store_true", help="leave them to python -m bench.charts")
    add("--restarts", type=int, default=MOST_RESTARTS, help="after a kernel's fault")
    return parser


def chosen_suites(arguments: argparse.Namespace) -> dict[str, Suite]:
    suites = select(arguments.suites or ([] if arguments.shape else ["half"]), arguments.seed)
    suites["shape"] = products(
        Shape(arguments.dtype, arguments.layout, *s) for s in arguments.shape
    )
    matching = {
        name: [row for row in suite.rows if arguments.match.search(row[0])]
        for name, suite in suites.items()
    }
    return {name: replace(suites[name], rows=rows) for name, rows in matching.items() if rows}


def open_results(card: Card, path: Path, resume: bool) -> Results:
    if resume and path.exists():
        return Results.load(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    versions = {**BUILD_INFO, "python": sys.version.split()[0]}
    return Results({**card.facts(), "bandwidth": measure_bandwidth(card)}, versions)


def main(argv: list[str], card: Card | None = None) -> int:
    parser = make_parser()
    arguments = parser.parse_args(argv)
    try:
        suites = chosen_suites(arguments)
    except KeyError as unknown:
        parser.error(f"{unknown} is not among the {parser.epilog}")
    if arguments.jobs < 0:
        parser.error(f"--jobs cannot be {arguments.jobs}")
    if not suites:
        parser.error(f"no row's label matches {arguments.match.pattern!r}")
    if card is None and not torch.cuda.is_available():
        parser.error("the benchmark needs a GPU, and torch sees none")
    options = {name: vars(arguments)[name] for name in ("kernel", "precision", "batch_invariant")}
    given = {name: value for name, value in options.items() if value is not None}
    settings = Settings(given, arguments.seconds, arguments.compile, arguments.jobs)

    card = card or Card()
    results = open_results(card, arguments.output, arguments.resume)
    results.commands.append(f"{parser.prog} {shlex.join(argv)}")
    print(
        f"{results.card['name']}, {results.card['bandwidth'] / 1e12:.2f} TB/s in a copy\n{HEADER}"
    )
    try:
        for name, suite in suites.items():
            run_suite(name, suite, card, settings, results, arguments.output)
    except GpuFaultError:
        print("A kernel faulted, which ends this process's use of the GPU.", flush=True)
        if arguments.restarts > 0:
            again = [*argv, "--resume", f"--restarts={arguments.restarts - 1}"]
            os.execv(sys.executable, [sys.executable, "-m", "bench", *again])

    print(f"\nGeometric means of the ratios, saved in {arguments.output}")
    measured = {name: rows for name, rows in results.by_suite().items() if name in suites}
    for name, rows in measured.items():
        print(format_summary(name, suites[name], rows), flush=True)
    if not arguments.no_charts:
        from bench.charts import draw_charts  # matplotlib is slow to import

        draw_charts(results, arguments.output.parent)
    return int(any(row.error or row.peer_error for rows in measured.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
