"""Times cold compiles side by side. Each has a process of its own, and leaves a cache on disk."""

import fcntl
import gc
import multiprocessing
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.method.card import Call, Card

Job = Callable[[Card], Call]  # Builds a workload, and returns the call that compiles it

SECONDS_FILE = "cold-seconds"


def cache_folder(*names: str) -> Path:
    """Compiles share no cache, or the second would find most of its kernels already built."""
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    return Path(cache_dir(), "tcmm-bench", re.sub(r"[^\w.-]+", "-", " ".join(names)))


@contextmanager
def caching_in(folder: Path) -> Iterator[None]:
    wanted = {"TORCHINDUCTOR_CACHE_DIR": str(folder), "TRITON_CACHE_DIR": str(folder / "triton")}
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            os.environ.pop(name, None)
        os.environ.update(before)


def cold_seconds(folder: Path) -> float | None:
    """How long it took to fill the cache, unless that failed."""
    path = folder / SECONDS_FILE
    return float(path.read_text()) if path.exists() else None


def tune_in_turns(lock_path: Path) -> list[float]:
    """Returns a list that collects the seconds spent waiting for a turn.

    Inductor picks kernels and padding by timing them. Two processes that did so at once would
    both pick badly, and their picks stay in the cache.
    """
    from torch._inductor.runtime.benchmarking import benchmarker

    waits, lock, benchmark = [], lock_path.open("w"), benchmarker.benchmark_gpu

    def in_turn(call: Call, *arguments: Any, **keywords: Any) -> Any:
        call()  # The first call may compile the kernel, which others need not wait for
        start = time.perf_counter()
        fcntl.flock(lock, fcntl.LOCK_EX)
        waits.append(time.perf_counter() - start)
        try:
            return benchmark(call, *arguments, **keywords)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)

    vars(benchmarker)["benchmark_gpu"] = in_turn
    return waits


def fill_cache(job: Job, folder: Path, make_card: Callable[[], Card], threads: int) -> None:
    from torch._inductor import config

    config.compile_threads = threads
    with caching_in(folder):
        waits = tune_in_turns(folder.parent / "lock")
        call = job(make_card())
        start = time.perf_counter()
        call()
        (folder / SECONDS_FILE).write_text(str(time.perf_counter() - start - sum(waits)))


def compile_side_by_side(jobs: Mapping[Path, Job], card: Card, at_once: int) -> None:
    """Empties each folder, and runs its job. A job that fails prints why, and leaves no time."""
    # Twice a job's share of the cores, as it spends much of its time tracing on one of them
    cores = len(os.sched_getaffinity(0))
    threads = max(1, min(cores, 2 * cores // at_once))

    def run(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        arguments = (jobs[folder], folder, type(card), threads)
        process = multiprocessing.get_context("spawn").Process(target=fill_cache, args=arguments)
        process.start()
        process.join()
        seconds = cold_seconds(folder)
        outcome = "FAILED to compile" if seconds is None else f"compiled in {seconds:.1f} s"
        print(f"  {folder.name} {outcome}", flush=True)

    gc.collect()  # The jobs need the memory of any earlier model
    card.release_memory()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, jobs))
