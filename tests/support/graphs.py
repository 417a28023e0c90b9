"""CUDA graph capture."""

import functools

import torch

_capture_stream = functools.cache(torch.cuda.Stream)


def captured(action):
    """A graph of `action`, and what it returned.

    `torch.cuda.graph` would also empty the allocator's cache, which is slow for many graphs.
    """
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(_capture_stream()):
        graph.capture_begin()
        try:
            result = action()
        finally:
            graph.capture_end()
    return graph, result
