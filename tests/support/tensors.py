"""Tensors in every layout, inside memory that shows stray reads and writes."""

import contextlib
import functools

import torch

from tests.support import DEVICE

POISON = 0xFF  # A float of any width that is made of these bytes is NaN
MARGIN_BYTES = 1024
GUARD_BYTES = 16384

# A layout is "N" (row-major) or "T" (column-major), then any of these, joined with "+".
MODIFIERS = {
    "aligned": "the pitch is padded to a multiple of 16 bytes",
    "odd": "the pitch is padded to an odd number of elements",
    "offset": "the first element is one past an aligned address",
    "step": "every second element of each line",
    "same_rows": "a row stride of 0",
    "same_cols": "a column stride of 0",
    "gaps": "space between batch entries, so that no two dimensions merge",
    "odd_gaps": "the same, and the batch strides are unaligned",
    "heads": "the last batch dimension lies between rows and columns, as attention's heads do",
}


def small_integers(*shape, dtype, limit=3):
    """Values whose products and sums are exact in every accumulator."""
    return torch.randint(-limit, limit + 1, shape, device=DEVICE).to(dtype)


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE, dtype=dtype)


def poisoned(nbytes, device=DEVICE):
    return torch.full((nbytes,), POISON, dtype=torch.uint8, device=device)


def _strides(shape, itemsize, layout):
    """The strides of `shape` in `layout`, and the number of elements that they span."""
    order = list(reversed(range(len(shape))))
    if "T" in layout and len(shape) > 1:
        order[:2] = order[1], order[0]
    if "heads" in layout and len(shape) > 2:
        order[1:3] = order[2], order[1]
    vector = max(1, 16 // itemsize)
    strides, span = [0] * len(shape), 2 if "step" in layout else 1
    for depth, dim in enumerate(order):
        if depth == 1 and "aligned" in layout:
            span += vector - span % vector
        if depth == 1 and "odd" in layout:
            span += 1 + span % 2
        if depth > 1 and layout & {"gaps", "odd_gaps"}:
            span += 1 if "odd_gaps" in layout else vector
        strides[dim] = span
        span *= max(shape[dim], 1)
    return strides, span


def laid_out(shape, dtype, layout, fill=None, device=DEVICE):
    """A view in `layout`, into a buffer of POISON bytes. `fill` writes its elements."""
    layout = set(layout.split("+"))
    assert layout <= {"N", "T", *MODIFIERS}, layout
    stored = list(shape)
    for dim, modifier in ((-2, "same_rows"), (-1, "same_cols")):
        if modifier in layout and len(shape) >= -dim:
            stored[dim] = min(1, shape[dim])
    strides, span = _strides(stored, dtype.itemsize, layout)
    margin = MARGIN_BYTES // dtype.itemsize
    memory = poisoned((span + 2 * margin) * dtype.itemsize, device).view(dtype)
    view = memory.as_strided(stored, strides, margin + ("offset" in layout))
    if fill:
        fill(view)
    return view.expand(shape) if stored != list(shape) else view


def meta_tensor(shape, dtype, layout):
    """A tensor without memory, whose strides are those that `laid_out` gives."""
    strides, _ = _strides(shape, dtype.itemsize, set(layout.split("+")))
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


def copy_as(tensor, layout, device=DEVICE):
    return laid_out(tensor.shape, tensor.dtype, layout, lambda view: view.copy_(tensor), device)


def bytes_written_around(view):
    """How many POISON bytes around a `laid_out` view were overwritten. Zeroes the view."""
    view.zero_()
    memory = torch.empty(0, dtype=torch.uint8, device=view.device).set_(view.untyped_storage())
    return (memory != POISON).sum() - view.nbytes


@functools.cache
def _stream_with_its_own_memory():
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.empty(64 << 20, dtype=torch.uint8, device=DEVICE)  # One segment to carve up
    return stream


@contextlib.contextmanager
def fenced_allocations(*sizes):
    """Puts the next allocations of these sizes on POISON bytes, between the guards it yields.

    PyTorch's allocator keeps each stream's blocks apart, carves them in address order, and reuses
    the best fit. So on a stream that allocates nothing else, freed holes are what a product gets.
    """
    outer, stream = torch.cuda.current_stream(), _stream_with_its_own_memory()
    stream.wait_stream(outer)
    with torch.cuda.stream(stream):
        guards, holes = [], []
        for size in filter(None, sizes):
            # Blocks of more than 1 MB come from other segments than small ones.
            guard_bytes = 2 << 20 if size > 1 << 20 else GUARD_BYTES
            guards.append(poisoned(guard_bytes)[-GUARD_BYTES:])
            holes.append(poisoned(size))
            guards.append(poisoned(guard_bytes)[:GUARD_BYTES])
        holes.clear()
        yield guards
    outer.wait_stream(stream)
