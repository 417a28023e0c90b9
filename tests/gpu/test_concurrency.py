"""Streams, CUDA graphs, threads, and kernels that overlap."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from tests.support import DEVICE, paths
from tests.support.case import call, make_operands
from tests.support.graphs import captured
from tests.support.paths import TYPICAL
from tests.support.reference import expect_equal, product
from tests.support.tensors import normal, small_integers
from tests.support.variants import UNSPLIT

pytestmark = pytest.mark.gpu


def delay_current_stream():
    """Holds the stream for about 2 ms, so that the launches behind it queue up."""
    torch.cuda._sleep(4_000_000)


class Hog:
    """Keeps most SMs busy from another stream."""

    def __init__(self):
        self.stream, self.operand = torch.cuda.Stream(), normal(1280, 4096)
        self.stream.wait_stream(torch.cuda.current_stream())
        self.operand.record_stream(self.stream)

    def occupy(self, products):
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            for _ in range(products):
                torch.mm(self.operand, self.operand.T)


def test_every_kernel_of_a_plan_runs_on_the_callers_stream(family, served):
    for path in served(family, TYPICAL):
        a = small_integers(40, 9001, dtype=path.dtype)  # Unaligned and long: a copy and a split
        late = torch.zeros_like(a)
        path.matmul(late, late.T)  # Loading a kernel would wait for the whole device
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            delay_current_stream()
            got = path.matmul(late.copy_(a), late.T).clone()
        torch.cuda.synchronize()
        expect_equal(got, product(a, a.T), path)


def test_two_split_products_at_once_beside_a_busy_stream(family, served):
    hog, streams = Hog(), [torch.cuda.Stream(), torch.cuda.Stream()]
    for path in served(family, TYPICAL):
        operands, results = small_integers(2, 64, 16384, dtype=path.dtype), ([], [])
        delay_current_stream()
        hog.occupy(6)
        for stream, a, kept in zip(streams, operands, results, strict=True):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                kept.extend(path.matmul(a, a.T) for _ in range(10))
        torch.cuda.synchronize()
        for a, kept in zip(operands, results, strict=True):
            expect_equal(torch.stack(kept), product(a, a.T).expand(10, -1, -1), path)


def test_graph_replays_equal_eager_calls_and_take_no_more_memory(family, served):
    for path in served(family, TYPICAL):
        cases = [
            path.case(264, 392, 136, op="linear", addend="row", b="T", normal=True),
            path.case(16, 520, 8192, b="T", normal=True),
            path.case(197, 131, 333, a_batch=(2,), b_batch=(2,), normal=True),
        ]
        for case in cases:
            operands = make_operands(case)
            call(case, operands)
            graph, output = captured(lambda case=case, operands=operands: call(case, operands))
            allocated = torch.cuda.memory_allocated()
            for replay in range(4):
                operands.a.copy_(operands.a.roll(1, -1))
                if replay == 2 and path.precision == "fp16x3":
                    operands.a[..., 0, 0], operands.b[..., 0, :] = 1e30, 0  # Needs a repair
                graph.replay()
                expect_equal(output, call(case, operands), case, f"replay {replay}")
            assert torch.cuda.memory_allocated() <= allocated, case


@pytest.mark.parametrize("rows", [8, 256])
def test_each_product_reads_the_one_before(family, served, rows):
    """Rolls a matrix many times, as A and then as B, so one stale read spoils the result."""
    steps, replays = 25, 41
    for path in served(family, (torch.bfloat16, torch.float32, torch.int8)):
        right, down = (torch.eye(n, device=DEVICE).roll(1, 1).to(path.dtype) for n in (384, rows))
        start = small_integers(rows, 384, dtype=path.dtype)

        def shifted(x, path=path, right=right, down=down.T):
            for _ in range(steps):
                x = path.matmul(down, path.matmul(x, right))
            return x

        delay_current_stream()
        x = shifted(start)
        expect_equal(x, start.roll((steps, steps), (0, 1)), path, "eager")
        graph, _ = captured(lambda x=x, shifted=shifted: x.copy_(shifted(x)))
        for _ in range(replays):
            graph.replay()
        expect_equal(x, start.roll((steps * (replays + 1),) * 2, (0, 1)), path, "replayed")


@pytest.mark.parametrize("beside", ["alone", pytest.param("busy", marks=pytest.mark.slow)])
def test_10000_repeats_give_the_same_bits(config, served, beside):
    path, hog = served(config.name)[0], Hog()
    m, n, k = paths.tile_of(config)
    # Enough steps to reuse every stage. Tiled has up to four, and int64 takes 36 steps a tile.
    steps = 10 if config.family in ("wgmma", "wmma") and path.dtype != torch.int64 else 5
    cases = [path.case(4 * m, 2 * n, steps * k, b="T", normal=True, **w) for w in (UNSPLIT, {})]
    operands = make_operands(cases[0])
    firsts = torch.stack([call(case, operands) for case in cases])
    differing = torch.zeros(2, device=DEVICE)

    def repeat():
        outputs = [call(case, operands) for _ in range(50) for case in cases]
        pairs = torch.stack(outputs).unflatten(0, (50, 2))
        differing.add_((pairs != firsts).flatten(2).any(2).sum(0))
        torch._foreach_zero_(outputs)  # Or the next replay would find the right result in place

    graph, _ = captured(repeat)
    for _ in range(100):
        if beside == "busy":
            hog.occupy(2)
        graph.replay()
    assert differing.tolist() == [0, 0], f"repeats that differ, unsplit and split: {cases[1]}"


def test_new_threads_at_once(family, served):
    for path in served(family, TYPICAL):
        operands = small_integers(4, 136, 2056, dtype=path.dtype)
        with ThreadPoolExecutor(4) as threads:
            results = list(threads.map(path.matmul, operands, operands.mT))
        expect_equal(torch.stack(results), product(operands, operands.mT), path)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["graph", "threads"])
def test_the_first_call_of_a_process(setting):
    families = ("wgmma", "wmma", "tiled", "tiny", "stream")
    ours = [path for family in families for path in paths.served(family, TYPICAL)]
    process = subprocess.run(
        [sys.executable, "-m", "tests.gpu.first_call", setting],
        input=pickle.dumps(ours),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr.decode()[-1500:]
