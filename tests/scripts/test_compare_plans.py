"""Compares the plans of this build with those of copies that have planted differences."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import torch_tcmm
from scripts.compare_builds.__main__ import main
from scripts.compare_builds.build import Refusal, _plan
from scripts.compare_builds.calls import DTYPES, Configuration, draw_calls
from scripts.compare_builds.plans import compare_plans
from tests.support.paths import FP8, FUSED_ONLY, takes_only_8_bits

PACKAGE = Path(torch_tcmm.__file__).parent
TABLE = [
    Configuration(c.name, c.family, c.precision, tuple(str(d).split(".")[1] for d in c.dtypes))
    for c in torch_tcmm.plans.configurations()
]
EPILOGUE_KEYWORDS = {"bias", "residual", "up", "activation", "c", "alpha", "beta", "out"}
CALLS = draw_calls(TABLE, 3000, seed=0)
KEYWORDS = {name for call in CALLS for name in call.arguments}
PLAN = {"config": "wmma_64x64", "split_k": 1, "reason": "the cheapest; K is not split"}

SPLIT_MORE_ON_T4 = """
import dataclasses, functools

@functools.wraps(explain)
def explain(*operands, original=explain, **options):
    plan = original(*operands, **options)
    return dataclasses.replace(plan, split_k=plan.split_k + (options["gpu"] == "T4"))
"""


def build_that_answers(outcome, keywords=KEYWORDS):
    return SimpleNamespace(
        folder="somewhere",
        configurations=[],
        explain_keywords=keywords,
        plan=lambda calls: [outcome] * len(calls),
    )


def test_the_calls_are_seeded():
    assert CALLS[:50] == draw_calls(TABLE, 50, seed=0) != draw_calls(TABLE, 50, seed=1)


def plain_configurations_of(calls):
    """For each call that has no epilogue. None stands for a refusal."""
    outcomes = _plan([call for call in calls if EPILOGUE_KEYWORDS.isdisjoint(call.arguments)])
    return [None if isinstance(outcome, Refusal) else outcome["config"] for outcome in outcomes]


def test_the_calls_reach_every_dtype_and_configuration_and_few_are_refused():
    assert {call.arguments["a"].dtype for call in CALLS} == set(DTYPES)
    assert set(DTYPES) == {dtype for entry in TABLE for dtype in entry.dtypes}
    planned = plain_configurations_of(CALLS)
    assert 0 < planned.count(None) / len(planned) < 0.25
    # Which of the rarely chosen ones a sample misses changes with every edit of the table.
    missed = [entry for entry in TABLE if entry.name not in planned]
    planned += plain_configurations_of(draw_calls(missed, 3000, seed=0))
    ungated = {entry.name for entry in TABLE if "gated" not in entry.name}
    unreachable = FUSED_ONLY | {name for name, config in FP8.items() if takes_only_8_bits(config)}
    assert ungated - set(planned) == unreachable & ungated


def test_the_epilogues_tensors_fit_their_product():
    assert KEYWORDS >= EPILOGUE_KEYWORDS
    for call in CALLS[:500]:
        given = call.on_meta_device()
        a, b = given["a"], given["b"]
        out = torch_tcmm.matmul(a, b, out_dtype=given.get("out_dtype"))
        fits = {"up": [b], "bias": [a.new_empty(b.shape[-1])], "residual": [out], "out": [out]}
        fits["c"] = [out, *fits["bias"]]
        for name in fits.keys() & given.keys():
            assert (given[name].shape, given[name].dtype) in [
                (x.shape, x.dtype) for x in fits[name]
            ]


@pytest.mark.parametrize(
    ("old", "new", "agree", "printed"),
    [
        (PLAN, PLAN, True, "identical: 5"),
        (PLAN, PLAN | {"split_k": 2}, False, "split_k: 1 -> 2"),
        (PLAN, PLAN | {"reason": "the best; K is not split"}, True, "'the cheapest' -> 'the best'"),
        (PLAN, PLAN | {"schedule": "2x1"}, True, "Plan lacks it: schedule"),
        (PLAN | {"schedule": "1x2"}, PLAN | {"schedule": "2x1"}, False, "schedule in 5"),
        (PLAN, Refusal("too large"), False, "refusal in 5"),
        (Refusal("too large"), PLAN, False, "refusal in 5"),
        (Refusal("too large"), Refusal("too big"), True, "5 like 'too large' -> 'too big'"),
    ],
)
def test_only_wording_and_new_fields_may_differ(old, new, agree, printed, capsys):
    assert compare_plans(build_that_answers(old), build_that_answers(new), CALLS[:5], 1) == agree
    assert printed in capsys.readouterr().out


def test_calls_are_skipped_if_either_build_lacks_their_keywords(capsys):
    builds = build_that_answers(PLAN), build_that_answers(PLAN, KEYWORDS - {"up"})
    gated = sum("up" in call.arguments for call in CALLS)
    for old, new in (builds, builds[::-1]):
        assert compare_plans(old, new, CALLS, 1)
        output = capsys.readouterr().out
        assert f"lacks up\nNote: skipped the {gated} calls" in output
        assert f"identical: {len(CALLS) - gated}" in output


@pytest.mark.slow
def test_the_command_loads_each_folders_own_package(tmp_path, capsys):
    shutil.copytree(PACKAGE, tmp_path / "torch_tcmm")
    with (tmp_path / "torch_tcmm/plans.py").open("a") as plans:
        plans.write(SPLIT_MORE_ON_T4)
    assert main([str(PACKAGE.parent), str(tmp_path), "--only=plans", "--calls=300"]) == 1
    listed = capsys.readouterr().out.partition("  different: ")[2]
    assert listed.count("gpu=") == listed.count("gpu='T4'") == listed.count("split_k:") > 0


@pytest.mark.parametrize(("name", "cause"), [("absent", "not a folder"), ("", "holds no built")])
def test_a_folder_without_a_build_gets_one_line(tmp_path, capsys, name, cause):
    assert main([str(PACKAGE.parent), str(tmp_path / name)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert str(tmp_path / name) in line
    assert cause in line
