"""Tuning files, seen through `explain` on named cards."""

import json
import warnings

import pytest
import torch

import torch_tcmm
from tests.support.mutations import mutations
from torch_tcmm.tuning import file, loading
from torch_tcmm.tuning.file import Card

pytestmark = pytest.mark.filterwarnings("error")


def plan(m=4096, gpu="H100", **options):
    x, weight = (torch.empty(rows, 1024, dtype=torch.bfloat16, device="meta") for rows in (m, 4096))
    return torch_tcmm.explain(x, weight.T, gpu=gpu, **options)


def first_entry(document):
    return document["cards"][0]["entries"][0]


def test_format_1_decides_the_plans_of_its_own_tasks_and_cards(document, save):
    others = [{"m": 4088}, {"gpu": "H100 PCIe"}, {"kernel": "wmma"}]
    before = [plan(**other) for other in others]
    assert plan().config != "wgmma_64x64"
    torch_tcmm.load_tuning(str(save(document)))
    assert plan().config == plan(kernel="any").config == "wgmma_64x64"
    assert "a loaded tuning" in plan().reason
    assert plan(batch_invariant=True).config == "wgmma_128x64"
    assert plan(gpu="A100", kernel="any").config == "wmma_32x32"
    assert [plan(**other) for other in others] == before


def test_where_pytorch_won_only_a_direct_call_stays_on_tcmm(document, save):
    torch_tcmm.load_tuning(save(document))
    assert plan(2048).config == "wgmma_64x64"
    assert "leave it to PyTorch" in plan(2048).reason
    assert plan(2048, kernel="any").kernel == "PyTorch"
    assert plan(2048, kernel="any", batch_invariant=True).kernel == "wgmma"


def test_the_sample_as_it_is_gives_at_most_a_warning(sample):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch_tcmm.load_tuning(sample)
    assert all("skipped the tuning" in str(warning.message) for warning in caught)


def test_a_second_file_replaces_the_first(document, save):
    before = plan()
    torch_tcmm.load_tuning(save(document))
    del document["cards"][0]["entries"][0]
    torch_tcmm.load_tuning(save(document))
    assert plan() == before


def test_what_is_read_is_written_back_the_same(document, save, tmp_path):
    file.write(tmp_path / "copy.json", file.read(save(document)))
    assert json.loads((tmp_path / "copy.json").read_text()) == document
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_any_encoding_line_ending_and_order_of_members(encoding, document, save):
    text = json.dumps(document, indent="\t", sort_keys=True).replace("\n", "\r\n") + "\r\n\r\n"
    torch_tcmm.load_tuning(save(text.encode(encoding)))
    assert plan().config == "wgmma_64x64"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": "0.0.1"}, "made by version 0.0.1"),
        ({"format": 2, "cards": "in a new form"}, "in format 2"),
        ({"architectures": ["7.0"]}, "a build for .*7.0"),
    ],
)
def test_another_version_is_skipped(change, cause, document, save):
    before = plan()
    with pytest.warns(UserWarning, match=f"skipped the tuning in .*my tuning.json: .*{cause}"):
        torch_tcmm.load_tuning(save(document | change))
    assert plan() == before


@pytest.mark.parametrize("change", [{"name": "H200"}, {"sms": 114}, {"capability": 100}])
def test_another_card_is_skipped(change, document, save):
    before = plan()
    document["cards"][0] |= change
    with pytest.warns(UserWarning, match="another card.*this machine has H100") as caught:
        torch_tcmm.load_tuning(save(document))
    assert caught[0].filename == __file__
    assert plan() == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'{"format": 1, "vers', r"not valid JSON .*line 1"),
        (b"\x80\x02PK\xff", "not valid JSON"),
        (b"[" * 100_000, "recursion"),
        (b"[1]", "not a JSON object"),
        (b'{"name": "another program"}', "has no 'format'"),
        (b'{"format": true}', "'format' that is not a whole number"),
    ],
    ids=["empty", "cut", "binary", "deep", "list", "foreign", "flag"],
)
def test_what_is_no_tuning_is_refused(content, cause, save):
    with pytest.raises(RuntimeError, match=f"my tuning.json is damaged.*{cause}"):
        torch_tcmm.load_tuning(save(content))


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("task", {"m": -1}, "'m' cannot be -1"),
        ("task", {"m": "4096"}, "'m' cannot be \"4096\""),
        ("task", {"m": 2**70}, "'m' cannot be"),
        ("task", {"dtype": "float8"}, "'dtype' cannot be"),
        ("task", {"gated": 0}, "'gated' cannot be 0"),
        ("task", {"colour": "red"}, "unknown member 'colour'"),
        ("task", {"batch_invariant": False}, "that of an earlier entry"),
        ("choice", {"config": "fastest"}, "'config' cannot be \"fastest\""),
        ("choice", {"config": "tiled_f64"}, "tiled_f64 does not take bfloat16"),
        ("choice", {"splits": 0}, "'splits' cannot be 0"),
        ("choice", {"splits": 2, "split_k": "workspace"}, "splits K, which its task forbids"),
    ],
)
def test_a_damaged_entry_is_named_and_nothing_is_loaded(part, change, cause, document, save):
    before = plan(), plan(gpu="A100")
    document["cards"].reverse()
    document["cards"][1]["entries"][2][part] |= change
    with pytest.raises(RuntimeError, match=f"is damaged.*entry 3: .*{cause}"):
        torch_tcmm.load_tuning(save(document))
    assert (plan(), plan(gpu="A100")) == before


def test_a_changed_file_comes_back_whole_or_is_refused_by_name(document, save, tmp_path):
    refusals = []
    for mutated, change in mutations(document, 1000):
        try:
            torch_tcmm.load_tuning(save(mutated))
        except (RuntimeError, UserWarning) as refusal:
            refusals.append(str(refusal))
            continue
        assert {plan(m).kernel for m in (2048, 4096)} == {"wgmma"}, change
        file.write(tmp_path / "copy.json", file.read(save(mutated)))
        assert json.loads((tmp_path / "copy.json").read_text()) == mutated, change
    assert 0 < len(refusals) < 1000
    assert [text for text in refusals if "my tuning.json" not in text] == []


def test_every_member_is_needed(document, save):
    entry = first_entry(document)
    for holder in (document, document["cards"][0], entry, entry["task"], entry["choice"]):
        for name in list(holder):
            value = holder.pop(name)
            with pytest.raises(RuntimeError, match=f"is damaged.*'{name}'"):
                torch_tcmm.load_tuning(save(document))
            holder[name] = value


def test_a_choice_that_is_no_candidate_never_runs(document, save):
    before = plan()
    first_entry(document)["choice"]["blocks_per_sm"] = 99
    torch_tcmm.load_tuning(save(document))
    assert plan().config == before.config
    assert "tune again" in plan().reason


def test_the_environment_variable(document, save, monkeypatch):
    monkeypatch.setenv("TCMM_TUNING", "")
    loading.load_from_environment()
    monkeypatch.setenv("TCMM_TUNING", str(save(document)))
    loading.load_from_environment()
    assert plan().config == "wgmma_64x64"
    save(b"{")
    with pytest.raises(RuntimeError, match=r"is damaged.*TCMM_TUNING"):
        loading.load_from_environment()
    monkeypatch.setenv("TCMM_TUNING", "absent.json")
    with pytest.raises(FileNotFoundError, match=r"TCMM_TUNING=absent\.json: No such file"):
        loading.load_from_environment()


def test_a_card_is_named_in_full():
    assert str(Card("L4", 89, 58)) == "L4 (compute capability 8.9, 58 SMs)"
