import functools
import time
import weakref
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import torch_tcmm
from bench import shapes, suites
from bench.__main__ import main
from bench.method import timing
from bench.method.card import Card
from bench.report.results import Results


class CpuCard(Card):
    """Stands in for the GPU, so that the benchmark's logic runs anywhere."""

    device = "cpu"

    def __init__(self):
        pass

    def facts(self):
        return {"name": "CPU"}

    def release_memory(self):
        pass

    def synchronize(self):
        pass

    def capture(self, calls):
        return lambda: [call() for call in calls]

    def seconds(self, calls):
        times = []
        for call in calls:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return times

    def peak_bytes(self, call):
        call()
        return 1


@pytest.fixture
def card():
    return CpuCard()


@pytest.fixture
def compiles(monkeypatch):
    """Stands in for the backends, which are slow on the CPU, and lists what they are given."""
    calls = []

    def compile_function(function, compile=torch.compile, **keywords):
        call = SimpleNamespace(keywords=keywords, graphs=[], outputs=[], weights=[])
        calls.append(call)

        def backend(graph, inputs):
            call.graphs.append(graph.code)
            call.outputs.append(len(graph.graph.output_node().args[0]))
            call.weights += [weakref.ref(x) for x in inputs if isinstance(x, torch.nn.Parameter)]
            return graph

        return compile(function, backend=backend, dynamic=False)

    monkeypatch.setattr(torch, "compile", compile_function)
    return calls


def shrunk_class(name):
    first = shapes.shape_class(name)[0]
    return [replace(first, batch=min(first.batch, 2), m=32, n=24, k=16)]


@pytest.fixture
def bench(card, monkeypatch, tmp_path):
    monkeypatch.setattr(torch_tcmm, "explain", functools.partial(torch_tcmm.explain, gpu="H100"))
    monkeypatch.setattr(suites, "shape_class", shrunk_class)
    monkeypatch.setattr(shapes, "SWEEP_LARGEST_SIDE", 8)
    monkeypatch.setattr(shapes, "SWEEP_PRODUCTS", 52)
    monkeypatch.setattr(timing, "COPY_BYTES", 1024)
    monkeypatch.setattr(timing, "HOST_CALLS_IN_LOOP", 2)
    monkeypatch.setattr(timing, "MOST_ROUNDS", 1)
    monkeypatch.setattr("bench.method.inputs.MOST_SETS", 2)
    monkeypatch.setattr(timing, "MOST_CALLS_IN_GRAPH", 2)

    def run(*arguments):
        path = tmp_path / "results.json"
        status = main([*arguments, f"--output={path}"], card)
        return status, Results.load(path).rows

    return run
