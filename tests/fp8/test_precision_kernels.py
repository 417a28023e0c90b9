"""`precision="fp8"` on each configuration, with data that the casts keep exactly."""

from itertools import chain, cycle, islice

import pytest
import torch

from tests.fp8.support import CASTING, FOR_EPILOGUES
from tests.support import paths, schedules
from tests.support.checking import check
from tests.support.variants import activations, epilogues, layouts

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("hopper")]
each_kernel = pytest.mark.parametrize("kernel", CASTING + FOR_EPILOGUES)
each_dtype = pytest.mark.parametrize("dtype", paths.HALVES, ids=str)


def path_of(kernel, dtype=torch.bfloat16):
    return paths.Path(kernel, dtype, "fp8")


def suited(kernel):
    """What a call needs to run on the configuration. A path adds the gate by itself."""
    return {"op": "linear", "addend": "row", "activation": "relu"} if "activating" in kernel else {}


@each_kernel
def test_each_epilogue(kernel):
    m, n, _ = paths.FP8[kernel].tile
    forms = [*epilogues(torch.bfloat16), *activations(torch.bfloat16)]
    dtypes = cycle(paths.HALVES)
    check(path_of(kernel, next(dtypes)).case(m + 9, n + 24, 648, **form) for form in forms)


@pytest.mark.parametrize("kernel", [CASTING[-1], *FOR_EPILOGUES])
def test_each_epilogue_when_a_block_has_several_tiles(kernel):
    m, n, _ = paths.FP8[kernel].tile
    forms = [*epilogues(torch.bfloat16), *activations(torch.bfloat16)]
    check(path_of(kernel).case(17 * m + 9, 16 * n + 24, 648, **form) for form in forms)


@each_kernel
def test_edges_tails_and_many_tiles(kernel):
    m, n, k = paths.FP8[kernel].tile
    shapes = [(1, 1, 1), (m, n, k), (m - 1, n + 1, 511), (m + 1, n - 8, 513), (3, 2 * n, 4104)]
    shapes += [(19 * m + 1, 23 * n + 8, depth) for depth in (136, 1040)]
    path = path_of(kernel)
    check(path.case(*shape, **layout, **suited(kernel)) for shape in shapes for layout in layouts())


@each_kernel
def test_multicast(kernel):
    m, n, _ = paths.FP8[kernel].tile
    check(
        schedules.with_multicast(path_of(kernel), multicast).case(*shape, **suited(kernel))
        for multicast in schedules.MULTICASTS
        for shape in ((3 * m - 3, 3 * n - 8, 2312), (13 * m, 15 * n + 8, 520))
    )


@pytest.mark.parametrize("kernel", CASTING)
def test_split_sums(kernel):
    path, config = path_of(kernel), paths.FP8[kernel]
    few_tiles = (path.case(40, 72, 40_000, **layout) for layout in layouts())
    in_a_cluster = islice(schedules.cluster_splits(path, config), 0, None, 3)
    streamed = islice(schedules.streamed_waves(path, config), 0, None, 3)
    check(chain(few_tiles, in_a_cluster, streamed))


@each_dtype
def test_each_layout(dtype):
    modifiers = ("aligned", "odd", "offset", "step", "same_rows", "same_cols")
    forms = [form for modifier in modifiers for form in layouts(modifier)]
    check(path_of(CASTING[0], dtype).case(131, 277, 1043, **form) for form in forms)


@each_dtype
def test_batches(dtype):
    batches = [((3,), (3,)), ((3,), ()), ((), (3,)), ((2, 1), (1, 3)), ((2, 3), (2, 3))]
    forms = [*layouts(), *layouts("odd_gaps")[1:3], *layouts("heads")[1:3]]
    check(
        path_of(CASTING[0], dtype).case(70, 136, 648, a_batch=a_batch, b_batch=b_batch, **form)
        for a_batch, b_batch in batches
        for form in forms
    )


def test_empty_sizes():
    shapes = [(0, 8, 8), (8, 0, 8), (8, 8, 0)]
    check(path_of(CASTING[0]).case(*shape, op="linear", addend="row") for shape in shapes)


def test_the_planners_own_choices():
    forms = [*layouts(), *epilogues(torch.bfloat16)[-4:]]
    check(path_of(None).case(4099, 4104, 4112, **form) for form in forms)
