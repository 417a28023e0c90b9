"""The values of grouped_mm, bit for bit. Nothing here calls cuBLAS, so it suits a sanitizer."""

import itertools
import math

import pytest
import torch

import torch_tcmm as tcmm
from tests.experts.support import (
    EDGES,
    FEW,
    FORMS,
    assert_equal,
    check_grouped,
    grouped_inputs,
    grouped_reference,
    integers,
    moved,
    offsets,
    with_gradients,
)
from tests.support.graphs import captured
from tests.support.paths import HALVES


def test_group_sizes_around_every_edge(configuration):
    # Neither width fills its last tile. The long K goes round the ring of stages.
    k, n = (712, 264) if configuration.device == "cuda" else (24, 8)
    for dtype in configuration.dtypes:
        for form in FORMS:
            check_grouped(configuration, dtype, form, EDGES, k, n, tail=300)
        check_grouped(configuration, dtype, "rows", EDGES, k, n, tail=300, layouts=("N", "N"))


def test_a_ragged_k_with_a_narrow_side(configuration):
    for m, n in [(8, 264), (264, 8), (64, 64), (136, 72), (72, 136)]:
        check_grouped(configuration, configuration.dtypes[0], "inner", FEW, m, n, tail=3)


def test_each_block_takes_many_tiles(configuration):
    if configuration.device == "cpu":
        pytest.skip("the CPU has no tiles")
    dtype = configuration.dtypes[0]
    check_grouped(configuration, dtype, "rows", EDGES * 3, 136, 1288)
    check_grouped(configuration, dtype, "inner", EDGES[7:] * 3, 520, 776)


def test_a_bias_and_a_wide_result(configuration):
    sizes = EDGES[7:] if configuration.device == "cuda" else FEW
    for dtype, form in itertools.product(configuration.dtypes, FORMS):
        wide = [torch.float32] if dtype in HALVES else []
        for out_dtype, bias in [(None, True), *itertools.product(wide, (False, True))]:
            keywords = {"tail": 9, "bias": bias, "out_dtype": out_dtype}
            check_grouped(configuration, dtype, form, sizes, 72, 264, **keywords)


def test_unusual_groups(configuration):
    for form, sizes, tail in itertools.product(
        FORMS, [(700,), (0, 0, 700, 0), (0, 0, 0), (1,), (0,) * 70 + (3,)], (0, 130)
    ):
        check_grouped(configuration, configuration.dtypes[0], form, sizes, 72, 136, tail=tail)


def test_thousands_of_groups(configuration):
    sizes = tuple(group * 7 % 5 for group in range(4100)) + (300,)  # noqa: RUF005
    for form in FORMS:
        check_grouped(configuration, configuration.dtypes[0], form, sizes, 16, 24, bias=True)


def test_nan_stays_in_its_group(configuration):
    sizes, dtype = (70, 1, 130, 15, 300, 9), configuration.dtypes[0]
    is_spoilt = (torch.arange(len(sizes)) % 2).repeat_interleave(torch.tensor(sizes)).bool()
    for form, lines in itertools.product(FORMS, (is_spoilt, ~is_spoilt)):
        a, b, offs, _ = grouped_inputs(form, sizes, 72, 40)
        for ragged in {"rows": [a], "inner": [a.mT, b], "columns": [b.mT]}[form]:
            ragged[lines] = math.nan
        if form != "inner":
            (b if form == "rows" else a)[lines[offs - 1]] = math.nan
        tensors = moved((a, b, offs), configuration.device, dtype)
        result = tcmm.grouped_mm(*tensors, kernel=configuration.kernel)
        assert_equal(result, grouped_reference(a, b, offs), form)


def test_unaligned_sizes(family):
    widths = [(1, 1), (7, 33), (67, 130), (64, 257), (129, 8)]
    for dtype, form, (k, n) in itertools.product(family.dtypes, FORMS, widths):
        check_grouped(family, dtype, form, FEW, k, n, tail=3, bias=True)


def test_every_layout(family):
    views = ["N", "T", "N+aligned", "T+aligned+gaps", "N+odd", "T+offset", "N+step", "T+odd_gaps"]
    for form, layouts in itertools.product(FORMS, itertools.product(views, views)):
        check_grouped(family, family.dtypes[0], form, FEW, 72, 40, tail=3, layouts=layouts)
    for dtype, form, view in itertools.product(family.dtypes, FORMS, [*views, "N+heads"]):
        check_grouped(family, dtype, form, FEW, 72, 40, bias=True, layouts=(view,) * 3)


def test_broadcast_operands_and_strided_offsets(family):
    for form in FORMS:
        inputs = grouped_inputs(form, FEW, bias=True)
        for place in (0, 1, 3):
            for dim in range(inputs[place].dim()):

                def call(function, tensors, place=place, dim=dim, **options):
                    tensors[place] = tensors[place].narrow(dim, 1, 1).expand_as(tensors[place])
                    tensors[2] = torch.stack([-tensors[2], tensors[2]], dim=1)[:, 1]
                    return function(*tensors, **options)

                tensors = moved(inputs, family.device, family.dtypes[0])
                result = call(tcmm.grouped_mm, tensors, kernel=family.kernel)
                assert_equal(result, call(grouped_reference, list(inputs)), (form, place, dim))


def test_sizes_of_zero(family):
    shapes = [((), 8, 8, 0), ((), 8, 8, 5), ((0, 0), 8, 8, 0), (FEW, 0, 8, 5), (FEW, 8, 0, 5)]
    for form, bias, (sizes, k, n, tail) in itertools.product(FORMS, (False, True), shapes):
        check_grouped(family, family.dtypes[0], form, sizes, k, n, tail=tail, bias=bias)


def test_gradients(family):
    """NaN past the last offset reaches none of them, and an empty group's is exactly zero."""
    sizes = EDGES[7:] if family.device == "cuda" else FEW
    for form, (k, n) in itertools.product(FORMS, [(72, 136), (7, 33)]):
        inputs = grouped_inputs(form, sizes, k, n, tail=5, bias=True)
        upstream = integers(*grouped_reference(*inputs).shape)
        if form != "inner":
            (upstream if form == "rows" else upstream.T)[-5:] = math.nan
        expected = with_gradients(grouped_reference, moved(inputs, "cpu", torch.float64), upstream)
        for dtype in family.dtypes:
            for out_dtype in (None, torch.float32) if dtype in HALVES else (None,):
                options = {"kernel": family.kernel, "out_dtype": out_dtype}
                tensors = moved(inputs, family.device, dtype)
                results = with_gradients(tcmm.grouped_mm, tensors, upstream, **options)
                for place, (result, wanted) in enumerate(zip(results, expected, strict=True)):
                    assert result.dtype == (out_dtype if out_dtype and not place else dtype)
                    assert_equal(result, wanted, (form, k, dtype, out_dtype, place))


def test_the_gradient_of_a_sum(device):
    """It arrives with strides of zero."""
    for form in FORMS:
        inputs = grouped_inputs(form, FEW, bias=True)
        tensors, exact = moved(inputs, device, torch.bfloat16), moved(inputs, "cpu", torch.float64)
        tcmm.grouped_mm(*tensors).sum().backward()
        grouped_reference(*exact).sum().backward()
        for place in (0, 1, 3):
            assert_equal(tensors[place].grad, exact[place].grad, (form, place))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("form", FORMS)
def test_a_cuda_graph_replays_it_on_new_offsets(form, dtype):
    a, b, offs, bias = grouped_inputs(form, (300, 0, 17, 283), 72, 136, bias=True)
    tensors = [tensor.detach() for tensor in moved((a, b, offs, bias), "cuda", dtype)]
    graph, result = captured(lambda: tcmm.grouped_mm(*tensors))
    for sizes in [(300, 0, 17, 283), (0, 600, 0, 0), (1, 2, 3, 4), (0, 0, 0, 0), (150,) * 4]:
        tensors[2].copy_(offsets(sizes))
        graph.replay()
        assert_equal(result, grouped_reference(a, b, offsets(sizes), bias), sizes)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_an_invariant_row_ignores_its_group_and_its_place(dtype):
    a = torch.randn(sum(EDGES), 520).to("cuda", dtype)
    b = torch.randn(1, 264, 520).to("cuda", dtype).mT

    def product(rows, sizes):
        weights = b.mT.repeat(len(sizes), 1, 1).mT
        return tcmm.grouped_mm(rows, weights, offsets(sizes, "cuda"), batch_invariant=True)

    whole = product(a, EDGES)
    assert_equal(product(a, [len(a)]), whole)
    assert_equal(product(a[777:778], [0, 1]), whole[777:778])
