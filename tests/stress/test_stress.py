"""A short stress run, and proof that its checks can fail."""

import dataclasses
import re

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from tests.stress.__main__ import main
from tests.support import case as case_module
from tests.support import paths
from tests.support.case import Case
from tests.support.checking import check, run_together
from torch_tcmm._library import LIBRARY_DIR

pytestmark = pytest.mark.gpu


def drop_the_last_term(call, case, operands):
    return call(case, operands._replace(a=operands.a[:, :-1], b=operands.b[:-1]))


def leave_the_last_row_unwritten(call, case, operands):
    out = operands.a.new_empty(case.out_shape)
    torch.ops.tcmm.matmul.out(operands.a[:-1], operands.b, out=out[:-1])
    return out


def read_past_the_rows_of_a(call, case, operands):
    a = operands.a.as_strided((case.m, case.k + 1), operands.a.stride())
    return call(case, operands._replace(a=a, b=torch.nn.functional.pad(operands.b, (0, 0, 0, 1))))


def write_past_the_output(call, case, operands):
    operands.out.as_strided((1, case.n + 1), operands.out.stride()).zero_()
    return call(case, operands)


def plant(monkeypatch, fault):
    call = case_module.call
    monkeypatch.setattr(case_module, "call", lambda *arguments: fault(call, *arguments))


@pytest.mark.parametrize(
    ("fault", "op", "symptom"),
    [
        (drop_the_last_term, "matmul", r"wrong \(0 NaN\)"),
        (leave_the_last_row_unwritten, "matmul", r"\(40 NaN\) within \[69..69"),
        (read_past_the_rows_of_a, "matmul", r"\(2800 NaN\)"),
        (write_past_the_output, "matmul_out", "2 stray bytes"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, fault, op, symptom):
    plant(monkeypatch, fault)
    with pytest.raises(AssertionError, match=symptom):
        check([Case(70, 40, 64, torch.float16, op, a="N+aligned", out="N+aligned")])


def test_a_failure_prints_a_command_that_repeats_it(monkeypatch, capsys):
    plant(monkeypatch, lambda call, case, operands: call(case, operands).add_(1))
    assert main(["--count", "5"]) == 1
    line = capsys.readouterr().out.splitlines()[0]
    assert main(["--case", re.search('--case "(.*)"', line)[1]]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == lines[-2] == line


def test_the_bound_allows_for_a_sum_of_equal_terms():
    layouts = {"a": "N+aligned+step+same_cols", "b": "T+odd+same_rows"}
    case = Case(255, 392, 208, torch.complex64, kernel="cublas", **layouts, normal=True)
    assert run_together([dataclasses.replace(case, seed=78770047)])[1] == []


def test_a_short_run_passes(capsys):
    assert main(["--count", "1000", "--workers", "1"]) == 0, capsys.readouterr().out


def test_the_tour_passes_and_reaches_each_of_hoppers_kernels(capsys):
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        assert main(["--tour"]) == 0, capsys.readouterr().out
    if paths.has_family_of("wgmma"):
        # A kernel is a template of its configuration's index and of its features.
        launched = "".join({event.name() for event in trace.profiler.kineto_results.events()})
        symbols = (LIBRARY_DIR / "libtcmm.so").read_text(encoding="latin-1")
        compiled = set(re.findall(r"wgmma\d+\w*?kernelILi(\d+)ELj(\d+)E", symbols))
        assert compiled
        assert compiled - set(re.findall(r"wgmma::\w*kernel<(\d+), (\d+)u", launched)) == set()
