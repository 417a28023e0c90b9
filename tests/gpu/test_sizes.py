"""Offsets past 32 bits."""

import pytest
import torch

import torch_tcmm
from tests.support import DEVICE
from tests.support.paths import served
from tests.support.reference import expect_equal, product
from tests.support.tensors import POISON, poisoned, small_integers

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

# Huge operands repeat a block of this many rows, so the right result repeats too. It is prime,
# so an offset that wraps at a power of two lands on other values.
PERIOD = 251
REPEATS = 262
SIDE = 65536
FAMILIES = ("tiled", "wmma", "wgmma", "stream", "cublas")


def expect_repeats(got, block, *context):
    """Fails unless `got` is `block` over and over, without a temporary of its size."""
    repeats = got.unflatten(0, (-1, len(block)))
    block = block.to(got.dtype)
    chunks = repeats.split(max(1, (1 << 28) // block.numel()))
    is_wrong = torch.cat([(chunk != block).flatten(1).any(1) for chunk in chunks])
    for index in is_wrong.nonzero()[:1, 0].tolist():
        expect_equal(repeats[index], block, *context, f"repeat {index} of {len(repeats)}")


def check_huge_output(path):
    block, b = (
        small_integers(PERIOD, 8, dtype=path.dtype),
        small_integers(8, SIDE, dtype=path.dtype),
    )
    out = poisoned(PERIOD * REPEATS * SIDE * path.dtype.itemsize).view(path.dtype).view(-1, SIDE)
    path.matmul(block.repeat(REPEATS, 1), b, out=out)
    expect_repeats(out, product(block, b), path, "huge output")


def check_huge_input(path):
    block, b = (
        small_integers(PERIOD, SIDE, dtype=path.dtype),
        small_integers(SIDE, 8, dtype=path.dtype),
    )
    a = block.repeat(REPEATS, 1)
    expect_repeats(path.matmul(a, b), product(block, b), path, "huge a")
    expect_repeats(path.matmul(b.T, a.T).T, product(block, b), path, "huge b")
    expect_repeats(path.matmul(a[:, 1:], b[1:]), product(block[:, 1:], b[1:]), path, "unaligned")


def check_huge_batch(path):
    block = small_integers(PERIOD, 8, 8, dtype=path.dtype)
    a = block.repeat(2**26 // PERIOD + 1, 1, 1)
    expect_repeats(path.matmul(a, a), product(block, block), path, "huge batch")


def check_huge_gate(path):
    """Past 2^31 elements in each array of the gate's backward pass."""
    block = small_integers(PERIOD, 8, dtype=path.dtype, limit=1)
    gate, up = small_integers(2, SIDE // 2, 8, dtype=path.dtype, limit=1)
    x = block.repeat(REPEATS, 1).requires_grad_()
    torch_tcmm.gated_linear(x, gate, up, activation="relu", **path.options).sum().backward()
    z, up_product = product(block, gate.T), product(block, up.T)
    expected = product(up_product * (z > 0), gate) + product(z.relu(), up)
    expect_repeats(x.grad, expected, path, "huge gate")


def check_huge_row_stride(path):
    memory = poisoned((2**31 + 4096) * path.dtype.itemsize)
    a, out = (memory.view(path.dtype).as_strided((3, 64), (2**30, 1), at) for at in (0, 1024))
    a.copy_(small_integers(3, 64, dtype=path.dtype))
    b = small_integers(64, 64, dtype=path.dtype)
    expect_equal(path.matmul(a, b, out=out), product(a, b), path, "rows of a and out")
    expect_equal(path.matmul(b[:, :3], a), product(b[:, :3], a), path, "rows of b")
    a.view(torch.uint8).fill_(POISON)
    out.view(torch.uint8).fill_(POISON)
    assert memory.min() == POISON, f"{path} wrote outside its output"


def check_all(needed_gigabytes, *checks):
    """Runs each check on the given families and dtypes, and reports all that fail."""
    if torch.cuda.get_device_properties(DEVICE).total_memory < needed_gigabytes << 30:
        pytest.skip(f"needs {needed_gigabytes} GB of GPU memory")
    failures = []
    for check, families, dtypes in checks:
        for path in (path for family in families for path in served(family, dtypes)):
            try:
                check(path)
            except (AssertionError, RuntimeError) as error:
                failures.append(f"{check.__name__} {path}: {str(error).splitlines()[0]}")
            torch.cuda.empty_cache()
    assert not failures, "\n".join(failures)


def test_offsets_past_32_bits():
    """One test, so that parallel workers never hold two of these at once."""
    check_all(
        24,
        (check_huge_output, FAMILIES, (torch.float16, torch.int8)),
        (check_huge_input, FAMILIES, (torch.float16, torch.int8)),
        (check_huge_batch, ("default", "tiny"), (torch.float16,)),
        (check_huge_gate, ("default",), (torch.float16,)),
    )


def test_row_strides_past_32_bits():
    dtypes = (torch.float16, torch.float32, torch.int32)
    check_all(12, (check_huge_row_stride, (*FAMILIES, "tiny"), dtypes))
