"""Checks seeded random products over every operator, kernel, dtype, option and layout.

python -m tests.stress
PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck python -m tests.stress --tour
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import torch

from tests.stress import runner
from tests.stress.cases import tour
from tests.stress.kinds import Drawn
from tests.support import paths
from tests.support.case import Case

COMMAND = "python -m tests.stress"
SEEDS_PER_TASK = 250
FAILURES_SHOWN = 25


def shard(text):
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError(text)
    return index - 1, count


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        COMMAND, description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--count", type=int, default=100_000, help="how many products (default %(default)s)")
    add("--seed", type=int, default=0, help="the first product's seed; the others count up")
    workers = min(12, len(os.sched_getaffinity(0)))
    add("--workers", type=int, default=workers, help="processes, each with about 2 GB on the GPU")
    add("--group", type=int, default=25, help="products per wait; 1 locates a kernel's fault")
    add("--tour", action="store_true", help="run only a few small products on each configuration")
    add("--shard", type=shard, default=(0, 1), metavar="I/N", help="only that part of the tour")
    add("--case", help="run only this product, as a failure prints it")
    arguments = parser.parse_args(argv)
    if min(arguments.count, arguments.workers, arguments.group) < 1:
        parser.error("--count, --workers and --group must be at least 1")
    return arguments


def tallies(arguments):
    """The results, as they come in."""
    if arguments.case:
        yield runner.run_cases(
            [eval(arguments.case, {"Case": Case, "Drawn": Drawn, "torch": torch})], 1
        )
        return
    if arguments.tour:
        index, count = arguments.shard
        yield runner.run_cases(itertools.islice(tour(), index, None, count), 1)
        return
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    tasks = [
        seeds[start : start + SEEDS_PER_TASK] for start in range(0, len(seeds), SEEDS_PER_TASK)
    ]
    run_task = functools.partial(runner.run_seeds, group_size=arguments.group)
    if min(arguments.workers, len(tasks)) == 1:
        yield from map(run_task, tasks)
        return
    # Workers fork from one process that has imported torch but has not touched CUDA.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([runner.__name__])
    with ProcessPoolExecutor(arguments.workers, context, torch.set_num_threads, (1,)) as pool:
        yield from pool.map(run_task, tasks)


def main(argv=None):
    arguments = parse_arguments(argv)
    if not torch.cuda.is_available():
        sys.exit(f"{COMMAND} needs a CUDA GPU")
    configs, total, start = runner.served_configs(), runner.Tally(), time.monotonic()
    for tally in tallies(arguments):
        for line in tally.failures[: max(0, FAILURES_SHOWN - len(total.failures))]:
            print(f"FAILED {COMMAND} {line}", flush=True)
        total.add(tally)
        if total.gpu_lost:
            print("Stopped, since a kernel faulted.")
            break
        if total.products % 10_000 == 0:
            print(f"{total.products} products, {time.monotonic() - start:.0f} s", flush=True)

    counts = ", ".join(f"{name} {n}" for name, n in sorted(total.configs.items()))
    print("Configurations that ran:", counts)
    if unserved := [name for name in paths.EVERY_CONFIG if name not in configs]:
        print("Configurations that this build or GPU does not serve:", ", ".join(unserved))
    is_long = not arguments.case and arguments.count >= 300 * len(configs)
    is_survey = arguments.shard == (0, 1) if arguments.tour else is_long
    missed = [name for name in configs if is_survey and name not in total.configs]
    if missed:
        print("FAILED: configurations that never ran:", ", ".join(missed))
    # Repeated, since the end is often all that is kept of a long log.
    for line in total.failures[:FAILURES_SHOWN]:
        print(f"FAILED {COMMAND} {line}")
    seconds = time.monotonic() - start
    print(f"{total.products} products, {len(total.failures)} failed, in {seconds:.0f} s")
    return 1 if total.failures or missed else 0


if __name__ == "__main__":
    sys.exit(main())
