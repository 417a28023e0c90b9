"""How timings become a winner. tests/gpu/test_tuning.py takes real ones."""

from types import SimpleNamespace

import pytest

import torch_tcmm
from torch_tcmm.recording.tuner import Contest, judge
from torch_tcmm.tuning import file


def winners(times, counts, meets_pytorch):
    products = [SimpleNamespace(count=count) for count in counts]
    choices = [{"config": "planned"}, {"config": "other"}]
    entry, verdicts = judge(Contest(None, {}, choices, products, meets_pytorch), times)
    return entry.choice["config"], entry.beats_pytorch, [verdict.winner for verdict in verdicts]


def test_the_fastest_wins_unless_its_lead_may_be_noise():
    assert winners([[10, 8, 9]], [1], [True]) == ("other", True, ["other"])
    assert winners([[10, 9.9, 11]], [1], [True]) == ("planned", True, ["planned"])
    assert winners([[10, 8, 7]], [1], [True]) == ("other", False, ["PyTorch"])
    assert winners([[10, 8]], [1], [False]) == ("other", None, ["other"])


def test_products_of_one_task_count_by_how_often_they_ran():
    times = [[10, 8, 7], [10, 13]]
    assert winners(times, [9, 1], [True, False]) == ("other", False, ["PyTorch", "other"])
    assert winners(times, [1, 9], [True, False]) == ("planned", False, ["PyTorch", "planned"])


@pytest.mark.filterwarnings("error")
def test_a_tuning_of_nothing_overwrites_or_extends_and_loads(document, save):
    with torch_tcmm.record() as products:
        pass
    path = save(document)
    before = file.read(path)
    assert "No CUDA product ran" in str(products.tune(path, extend=True))
    assert file.read(path) == before
    products.tune(path)
    assert file.read(path) == {}
    torch_tcmm.load_tuning(path)


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    with torch_tcmm.record() as products:
        pass
    with pytest.raises(FileNotFoundError, match="no folder"):
        products.tune(tmp_path / "absent" / "tuning.json")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        products.tune(tmp_path)
