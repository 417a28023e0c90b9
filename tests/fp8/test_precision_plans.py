"""Where the planner takes up the permission of `precision="fp8"`."""

import pytest
import torch

import torch_tcmm as tcmm
from tests.fp8.support import CASTING, FOR_EPILOGUES
from tests.support.paths import HALVES


def matrix(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def plan(m=8192, n=8192, k=8192, dtype=torch.bfloat16, **keywords):
    keywords = {"gpu": "H100", "precision": "fp8", **keywords}
    return tcmm.explain(matrix(m, k, dtype=dtype), matrix(n, k, dtype=dtype).T, **keywords)


def epilogues(m, n, k):
    return [
        {},
        {"out_dtype": torch.float32},
        {"bias": matrix(n), "activation": "gelu"},
        {"bias": matrix(n), "residual": matrix(m, n)},
        {"c": matrix(m, n), "alpha": 2, "beta": 3},
        {"up": matrix(n, k).T},
    ]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_large_product_runs_in_fp8(dtype):
    large = plan(dtype=dtype)
    assert (large.precision, large.copies) == ("fp8", ("a", "b"))
    assert large.workspace_bytes >= 2 * 8192 * 8192


def test_so_does_each_epilogue():
    assert {plan(**epilogue).precision for epilogue in epilogues(8192, 8192, 8192)} == {"fp8"}


@pytest.mark.parametrize(
    "call",
    [
        {"m": 1},
        {"m": 128, "n": 128, "k": 128},
        {"k": 64},
        {"gpu": "A100"},
        {"dtype": torch.float32},
        {"dtype": torch.int8},
        {"batch_invariant": True},
        {"kernel": "wmma"},
    ],
    ids=str,
)
def test_otherwise_the_ordinary_product_runs(call):
    permitted, ordinary = plan(**call), plan(**call, precision=None)
    assert (permitted.config, permitted.precision) == (ordinary.config, ordinary.precision)


def test_it_never_runs_unasked():
    assert plan(precision=None).precision == "ieee"
    with tcmm.override(precision="fp8"):
        assert [plan(precision=p).precision for p in (None, "ieee")] == ["fp8", "ieee"]
    with pytest.raises(RuntimeError, match="fp8"):
        plan(precision=None, kernel=CASTING[0])


@pytest.mark.parametrize("kernel", CASTING + FOR_EPILOGUES)
def test_a_forced_configuration_runs_at_any_size(kernel):
    plans = [plan(24, 40, 72, kernel=kernel, **epilogue) for epilogue in epilogues(24, 40, 72)]
    assert kernel in {plan.config for plan in plans}
    assert kernel in FOR_EPILOGUES or {plan.precision for plan in plans} == {"fp8"}
