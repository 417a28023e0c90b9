"""The fit of the cost model, on the committed timings and on times that the model itself gives."""

import shutil

import numpy as np
import pytest

from bench.calibrate import cases, model
from bench.calibrate.constants import PLAN, read_constants, write_constants

fit = pytest.importorskip("bench.calibrate.fit")
pytestmark = pytest.mark.skipif(not model.LIBRARY.exists(), reason="needs `make calibrate`")


@pytest.fixture(scope="module")
def few_timings(tmp_path_factory):
    lines = []
    for case, timed in list(model.read_timings(model.TIMINGS / "held_out.txt"))[::12]:
        lines += [case, *(f" {name} {time}" for name, time in timed.items())]
    path = tmp_path_factory.mktemp("timings") / "few.txt"
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    return path


def test_the_headers_hold_the_constants_that_were_built():
    constants = read_constants()
    assert [constant.value for constant in constants] == model.built_costs().tolist()
    assert len({constant.name for constant in constants}) == len(constants)


def test_writing_changes_the_numbers_and_nothing_else(tmp_path):
    folder = shutil.copytree(PLAN, tmp_path / "plan")
    constants = read_constants(folder)
    texts = {constant.path: constant.path.read_text() for constant in constants}
    others = [float(f"{1.5e-5 * (index + 1) ** 2:.4g}") for index in range(len(constants))]
    write_constants(constants, others)
    assert [constant.value for constant in read_constants(folder)] == others
    write_constants(read_constants(folder), [constant.value for constant in constants])
    assert {path: path.read_text() for path in texts} == texts


@pytest.mark.parametrize(("name", "seeds"), [("fit.txt", (21, 22)), ("held_out.txt", (23,))])
def test_the_committed_timings_are_of_the_documented_cases(name, seeds):
    drawn = [" ".join(map(str, case)) for seed in seeds for case in cases.draw(seed)]
    assert [case for case, _ in model.read_timings(model.TIMINGS / name)] == drawn


def test_the_fit_recovers_from_wrong_constants(few_timings):
    samples, right = model.Samples([few_timings]), model.built_costs()
    samples.microseconds = samples.estimates(right)
    samples.best = np.minimum.reduceat(samples.microseconds, samples.starts)
    wrong = right * np.random.default_rng(0).lognormal(0, 0.5, len(right))
    fitted = fit.fit(samples, wrong, list(range(len(wrong))), evaluations=8)
    losses = [np.log(samples.regrets(costs)).mean() for costs in (right, fitted, wrong)]
    assert losses[0] == 0
    assert losses[1] < losses[2] / 5


def test_only_the_free_constants_move(few_timings):
    start = model.built_costs()
    free = list(range(0, len(start), 2))
    fitted = fit.fit(model.Samples([few_timings]), start, free, evaluations=2)
    assert (fitted[1::2] == start[1::2]).all()
    assert (fitted[::2] != start[::2]).any()


def test_the_command_reports_and_leaves_the_source_alone(few_timings, capsys):
    before = read_constants()
    assert fit.main([str(few_timings), "--held-out", str(few_timings), "--evaluations", "2"]) == 0
    assert "the fitted constants: mean 1." in capsys.readouterr().out
    assert read_constants() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read"),
        ("", "no candidate"),
        (" wgmma_64x64 3.5", "is not a case's candidate"),
        ("bfloat16 NT 1 64 64 64 plain\n wgmma_64x64 fast", "is not a case's candidate"),
        ("bfloat15 NT 1 64 64 64 plain\n wgmma_64x64 3.5", "cannot be read"),
        ("bfloat16 NT 1 0 64 64 plain\n wgmma_64x64 3.5", "cannot be read"),
    ],
)
def test_bad_timings_get_one_line(tmp_path, capsys, text, cause):
    if text is not None:
        (tmp_path / "timings.txt").write_text(text)
    assert fit.main([str(tmp_path / "timings.txt")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
