"""A bad argument raises an error that names it, and changes nothing."""

import itertools
import random

import pytest
import torch
from torch import ones

import torch_tcmm as tcmm

M = ones(2, 2)


def jagged():
    return torch.nested.nested_tensor([ones(1, 2), ones(3, 2)], layout=torch.jagged)


REFUSALS = {
    r"a of shape \[2, 3\] by b of shape \[4\].* 3 and 4": lambda: tcmm.matmul(ones(2, 3), ones(4)),
    r"batch sizes 2 and 3": lambda: tcmm.matmul(ones(2, 2, 2), ones(3, 2, 2)),
    r"shape \[\].*at least 1-D": lambda: tcmm.matmul(ones(()), M),
    r"a is float32 and b is float16": lambda: tcmm.matmul(M, M.half()),
    r"bool is not supported.*float16.*int64": lambda: tcmm.matmul(M.bool(), M.bool()),
    r"a is on cpu and b is on meta": lambda: tcmm.matmul(M, M.to("meta")),
    r"a has the layout Sparse.*to_dense": lambda: tcmm.matmul(M.to_sparse(), M),
    r"weight has the layout Sparse": lambda: tcmm.linear(M, M.to_sparse()),
    r"a is a nested tensor": lambda: tcmm.matmul(jagged(), M),
    r"x is a nested tensor": lambda: tcmm.linear(jagged(), M),
    r"c must be a tensor, but is None": lambda: tcmm.addmm(None, M, M),
    r"kernel 'fast'.*'tiled'": lambda: tcmm.matmul(M, M, kernel="fast"),
    r"precision 'high'.*'ieee'": lambda: tcmm.matmul(M.half(), M.half(), precision="high"),
    r"activation 'tanh'.*'relu'": lambda: tcmm.linear(M, M, activation="tanh"),
    r"out_dtype.* is float64.*float16 or float32": lambda: tcmm.matmul(
        M.half(), M.half(), out_dtype=torch.float64
    ),
    r"out_dtype is torch.float16, but out is torch.float32": lambda: tcmm.matmul(
        M, M, out_dtype=torch.half, out=ones(2, 2)
    ),
    r"c is float32.*must be float16": lambda: tcmm.addmm(M, M.half(), M.half()),
    r"c of shape \[3, 2, 2\] must broadcast.*\[2, 2\]": lambda: tcmm.addmm(ones(3, 2, 2), M, M),
    r"c of shape \[2\] is written in place.*\[2, 2\]": lambda: tcmm.addmm_(ones(2), M, M),
    r"beta is \(0,1\).*real": lambda: tcmm.addmm(M, M, M, beta=1j),
    r"x of shape \[2, 2\] does not fit weight of shape \[2, 3\]": lambda: tcmm.linear(
        M, ones(2, 3)
    ),
    r"bias of shape \[3\] must broadcast": lambda: tcmm.linear(M, M, ones(3)),
    r"residual of shape \[3, 2\] must broadcast": lambda: tcmm.linear(M, M, None, ones(3, 2)),
    r"residual is float64": lambda: tcmm.linear(M, M, None, M.double()),
    r"needs floating-point inputs.*int32": lambda: tcmm.gated_linear(M.int(), M.int(), M.int()),
    r"same shape.*\[2, 2\] and \[3, 2\]": lambda: tcmm.gated_linear(M, M, ones(3, 2)),
    r"out= does not support automatic differentiation": lambda: tcmm.matmul(
        ones(2, 2, requires_grad=True), M, out=ones(2, 2)
    ),
    r"unknown kernel 'quick'": lambda: tcmm.override(kernel="quick").__enter__(),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_names_the_cause(message):
    with pytest.raises(RuntimeError, match=f"tcmm: .*{message}"):
        REFUSALS[message]()
    assert torch.equal(tcmm.matmul(M, M), 2 * M)


def test_a_refused_call_does_not_resize_out():
    a, out = ones(2, 3), torch.empty(0)
    with pytest.raises(RuntimeError, match="unknown kernel"):
        tcmm.matmul(a, a.T, kernel="fast", out=out)
    with pytest.raises(RuntimeError, match="out overlaps a"):
        tcmm.matmul(a, ones(3, 5), out=a)
    assert (out.shape, a.shape) == ((0,), (2, 3))


def random_view(storage, shape):
    strides = [random.randint(0, 9) for _ in shape]
    return storage.as_strided(shape, strides, random.randint(0, 20))


def offsets(view):
    indices = itertools.product(*map(range, view.shape))
    return [
        view.storage_offset()
        + sum(i * stride for i, stride in zip(index, view.stride(), strict=True))
        for index in indices
    ]


def test_addmm_refuses_exactly_the_targets_that_overlap():
    outcomes = set()
    for _ in range(2000):
        storage = torch.arange(80.0)
        batch, m, n, k = (random.randint(1, 3) for _ in range(4))
        c, a, b = (
            random_view(storage, (batch, m, n)),
            random_view(storage, (m, k)),
            ones(batch, k, n),
        )
        written = offsets(c)
        problem = None
        if len(set(written)) < len(written):
            problem = "overlaps itself"
        elif set(written) & set(offsets(a)):
            problem = "c overlaps a"
        outcomes.add(problem)
        if problem:
            with pytest.raises(RuntimeError, match=problem):
                tcmm.addmm_(c, a, b)
            assert torch.equal(storage, torch.arange(80.0))
        else:
            expected = c + a @ b
            assert torch.equal(tcmm.addmm_(c, a, b), expected)
    assert len(outcomes) == 3


def test_overlap_is_found_across_dtypes():
    c = torch.zeros(2, 2)
    with pytest.raises(RuntimeError, match="c overlaps b"):
        tcmm.addmm_(c, M.half(), c.view(torch.half)[:, 1::2])


def test_a_fraction_that_integers_drop_gives_a_warning(capfd, recwarn):
    m = torch.arange(4, dtype=torch.int32).view(2, 2)
    torch.set_warn_always(True)
    try:
        assert torch.equal(tcmm.addmm(m, m, m, alpha=-2.5), m - 2 * m @ m)
    finally:
        torch.set_warn_always(False)
    # Not every PyTorch turns a C++ operator's warning into a Python one.
    assert "so -2 is used" in capfd.readouterr().err + str([w.message for w in recwarn])
