"""Times GPU work in CUDA graphs, so that neither the host nor a profiler is what is measured."""

import functools
import statistics
from collections.abc import Callable, Sequence

import torch

ROUNDS = 7


@functools.cache
def _side_stream(device: int) -> torch.cuda.Stream:
    """One for all timings, since PyTorch keeps a cuBLAS workspace for each stream."""
    return torch.cuda.Stream(device)


def _capture(
    run: Callable[[], object], earlier: list[torch.cuda.CUDAGraph]
) -> torch.cuda.CUDAGraph:
    # torch.cuda.graph would collect garbage each time, and forbid other threads to use the GPU.
    run()
    graph = torch.cuda.CUDAGraph()
    # The graphs never run at once, so one graph's memory serves them all.
    graph.capture_begin(earlier[0].pool() if earlier else None, capture_error_mode="thread_local")
    try:
        run()
    finally:
        graph.capture_end()
    return graph


def median_microseconds(runs: Sequence[Callable[[], object]]) -> list[float]:
    """The GPU time of each run. Clocks fall under load, so the runs take turns."""
    torch.cuda.synchronize()
    with torch.cuda.stream(_side_stream(torch.cuda.current_device())):
        graphs: list[torch.cuda.CUDAGraph] = []
        for run in runs:
            graphs.append(_capture(run, graphs))
        order = list(range(len(runs)))
        turns = [index for turn in range(ROUNDS) for index in order[:: -1 if turn % 2 else 1]]
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(len(turns) + 1)]
        for graph in graphs:  # A first replay uploads the graph.
            graph.replay()
        marks[0].record()
        for index, mark in zip(turns, marks[1:], strict=True):
            graphs[index].replay()
            mark.record()
    marks[-1].synchronize()
    times: list[list[float]] = [[] for _ in runs]
    for index, start, end in zip(turns, marks[:-1], marks[1:], strict=True):
        times[index].append(start.elapsed_time(end) * 1e3)
    return [statistics.median(samples) for samples in times]
