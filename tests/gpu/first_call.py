"""Makes a process's first products in an awkward setting. The paths come pickled on stdin."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

from tests.support.graphs import captured
from tests.support.reference import expect_equal, product
from tests.support.tensors import small_integers


def in_a_graph(action):
    graph, result = captured(action)
    graph.replay()
    return [result]


def on_other_threads(action):
    """On autograd's thread, and then on a new one."""
    results = []
    leaf = small_integers(1, dtype=torch.float32).requires_grad_()
    leaf.register_hook(lambda _: results.append(action()))
    leaf.backward(leaf.detach())
    with ThreadPoolExecutor(1) as thread:
        return [*results, thread.submit(action).result()]


def main():
    setting = {"graph": in_a_graph, "threads": on_other_threads}[sys.argv[1]]
    for path in pickle.load(sys.stdin.buffer):
        for k in (256, 9001):
            a = small_integers(136, k, dtype=path.dtype)
            for result in setting(lambda path=path, a=a: path.matmul(a, a.T)):
                expect_equal(result, product(a, a.T), path, k)


if __name__ == "__main__":
    main()
