"""The speed chart's words, peers and selection."""

from pathlib import Path

import pytest

pytest.importorskip("matplotlib")

from matplotlib.figure import Figure

from bench import charts, suites
from bench.report.labels import JOBS
from bench.report.results import Results, Row

DOCS = Path(__file__).parents[2] / "docs"
UNTIMED = {"accuracy", "loss", "no-cublas", "compiled-loss", "fp8-accuracy", "fp8-sums", "fp8-loss"}


def rows_of(suite, *peers):
    return [Row(suite, seconds={"tcmm": 1, **seconds}) for seconds in peers]


def test_every_timed_suite_has_words_under_one_job():
    listed = [suite for works in JOBS.values() for suite in works]
    assert sorted(listed) == sorted(set(suites.select(["all"], 0)) - UNTIMED)


def test_a_bar_stands_against_the_fastest_peer_that_ran_every_row():
    rows = rows_of(
        "gelu", {"torch": 3, "cuBLASLt": 2, "torch.compile": 0.1}, {"torch": 3, "cuBLASLt": 0.5}
    )
    bar = charts.bar_of("gelu", rows)
    assert (bar.peer, bar.mean, bar.ratios) == ("cuBLASLt", pytest.approx(1), [2, 0.5])


def test_a_line_gives_the_work_the_mean_the_worst_and_the_peer():
    bar = charts.bar_of("int4-decode", rows_of("int4-decode", {"F.linear": 8}, {"F.linear": 0.5}))
    axes = Figure().subplots()
    charts.draw_speed(axes, charts.lines_of([bar]))
    assert [text.get_text() for text in axes.texts] == [
        *("Mean", "Worst", "Over", "Serve"),
        *("int4 layers, 1 to 16 tokens", "2.00", "0.50", "PyTorch, 16-bit"),
    ]


def test_the_default_draws_the_pictures_of_the_docs(tmp_path):
    charts.main([str(DOCS / "results.json"), "--output", str(tmp_path)])
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in DOCS.glob("*.png")}


def test_other_results_need_their_suites_named(tmp_path, capsys):
    path = tmp_path / "results.json"
    Results({"name": "A card"}, {"torch": "2"}, rows=rows_of("mine", {"torch": 0.5})).save(path)
    with pytest.raises(SystemExit):
        charts.main([str(path)])
    assert "name 'all', or some of ['mine']" in capsys.readouterr().err
    charts.main([str(path), "all"])
    assert (tmp_path / "speed.png").exists()
