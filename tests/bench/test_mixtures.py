"""Runs the `moe` group on the CPU, with every size shrunk."""

from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode

import torch_tcmm
from bench import call_lists, draws, suites
from bench.measurements import expert_layers, experts, grouped, programs, workloads
from bench.mixtures import FORMS, MIXTURES, Groups, Mixture

# transformers caches a check of torch's version, which it makes only on the CPU.
pytestmark = pytest.mark.filterwarnings("ignore:Dynamo detected a call to a `functools.lru_cache`")

SPARSE = Groups(12, 15, 16, 8)  # Has empty groups


class Operators(TorchFunctionMode):
    def __init__(self):
        self.seen = set()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.seen.add(function)
        return function(*arguments, **keywords or {})


@pytest.fixture
def tiny_groups(monkeypatch):
    def measure(call, *others):
        return grouped.measure_grouped(replace(call, groups=SPARSE), *others)

    monkeypatch.setattr(suites, "measure_grouped", measure)


@pytest.fixture
def tiny_layers(monkeypatch, tmp_path):
    pytest.importorskip("transformers")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(expert_layers, "MIXTURES", dict.fromkeys(MIXTURES, Mixture(4, 2, 16, 8)))
    monkeypatch.setattr(expert_layers, "DECODING_ROUTINGS", 2)
    start = expert_layers.ExpertLayer.start
    monkeypatch.setattr(
        expert_layers.ExpertLayer, "start", lambda self, at: start(replace(self, tokens=9), at)
    )


def test_drawn_groups_are_real_uneven_and_bounded():
    first, second = (draws.Draws("groups", seed, "bfloat16").groups(8) for seed in (1, 2))
    assert first != second
    weights = {(e, *w) for e, _, h, i in MIXTURES.values() for w in ((2 * i, h), (h, i))}
    for groups in first + second:
        assert (groups.count, groups.n, groups.k) in weights
        assert groups.rows % 2 == 1
        assert 2 * groups.elements(groups.count) <= draws.MOST_GROUPED_BYTES
    assert first[0].rows > 1000 * first[0].count
    assert first[-1].rows < 10 * first[-1].count
    sizes = first[-1].sizes()
    assert (len(sizes), sum(sizes), sizes) == (first[-1].count, first[-1].rows, first[-1].sizes())
    assert max(sizes) > 2 * min(sizes)


def test_sizes_suit_the_peer_where_the_ragged_dimension_is_contiguous():
    # On a GPU the peer would trip a device-side assertion. On the CPU it takes any size.
    for call in call_lists.other_groups(1):
        operands = zip(FORMS[call.form], call.layout, strict=True)
        contiguous = [letters[-2 if layout == "T" else -1] for letters, layout in operands]
        is_aligned = all(size > 0 and size % 8 == 0 for size in call.sizes())
        assert is_aligned == ("t" in contiguous or call.form == "columns")


@pytest.mark.usefixtures("tiny_groups")
def test_every_form_is_timed_beside_pytorchs(bench):
    status, rows = bench("grouped", "grouped-others", "--match=2048x768$", "--no-charts")
    assert [row.error for row in rows] == [""] * 12
    assert (status, {row.label.split()[0] for row in rows}) == (0, set(FORMS))
    assert all(list(row.seconds) == ["tcmm", "_grouped_mm"] for row in rows)
    forward, _, wgrad, *_ = rows
    assert wgrad.bytes - forward.bytes == forward.figures["empty"] * 16 * 8 * 2 > 0


@pytest.mark.usefixtures("tiny_groups")
def test_a_row_in_the_wrong_group_is_never_timed(bench, monkeypatch):
    def wrong(a, b, offs):
        return torch._grouped_mm(a, b, offs + (offs == offs[offs > 0][0]))

    monkeypatch.setattr(torch_tcmm, "grouped_mm", wrong)
    _, rows = bench("grouped", "--match=2048x768$", "--no-charts")
    assert [row.error.partition(":")[0] for row in rows] == ["WrongResultError"] * 3


@pytest.mark.usefixtures("tiny_layers")
def test_each_layer_races_the_strongest_compiled_form(bench, compiles):
    match = "--match=Qwen3.* forward 4096|Mixtral.* training 4096|OLMoE decode 2"
    status, rows = bench("moe", match, "--jobs=0", "--no-charts")
    assert (status, [row.error for row in rows]) == (0, [""] * 3)
    *large, decode = rows
    for row in large:
        assert list(row.seconds) == ["tcmm", "torch.compile", "as shipped"]
        assert list(row.figures)[1:] == [f"peak GB {name}" for name in row.seconds]
    both = [decode.seconds[f"compiled {name}"] for name in ("grouped_mm", "batched_mm")]
    assert decode.ratio == min(both) / decode.seconds["tcmm"]
    assert [call.keywords for call in compiles] == [{"dynamic": False}] * 4
    codes = ["".join(call.graphs) for call in compiles]
    assert ["bmm" in code for code in codes] == [False, False, False, True]
    assert not any("tcmm" in code for code in codes)


@pytest.mark.usefixtures("tiny_layers")
def test_a_wrong_gradient_of_the_routing_is_never_timed(bench, monkeypatch):
    from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

    def wrong(layer, x, index, weight):
        weight = weight.clone()
        weight.register_hook(lambda grad: 1.1 * grad)
        return ALL_EXPERTS_FUNCTIONS["grouped_mm"](layer, x, index, weight)

    monkeypatch.setitem(ALL_EXPERTS_FUNCTIONS._global_mapping, "tcmm", wrong)
    monkeypatch.setattr(torch, "compile", lambda layer, **_: layer)
    _, (row,) = bench("experts-training", "--match=OLMoE training 4096", "--jobs=0", "--no-charts")
    assert row.error.startswith("WrongResultError: the gradient of routing differs")


@pytest.mark.usefixtures("tiny_layers")
def test_a_layers_chosen_rows_are_compiled_in_one_job(card, monkeypatch, compiles):
    jobs = {}
    monkeypatch.setattr(experts, "compile_side_by_side", lambda given, *_: jobs.update(given))
    labels = ["OLMoE decode 1", "OLMoE decode 8"]
    suites.mixture_suites(1)["experts-decode"].prepare(labels, card, suites.Settings())
    assert [folder.name for folder in jobs] == [
        "OLMoE-decode-grouped_mm",
        "OLMoE-decode-batched_mm",
    ]
    jobs.popitem()[1](card)()
    assert len(compiles) == 2


@pytest.mark.usefixtures("tiny_layers")
def test_only_tcmms_side_of_the_model_has_its_experts(bench, monkeypatch):
    def compile_function(function, backend="inductor", **_):
        def run(*inputs, **keywords):
            with Operators() as operators:
                output = function(*inputs, **keywords)
            is_ours[backend] = torch.ops.tcmm.experts.default in operators.seen
            return output

        return run

    is_ours = {}
    monkeypatch.setattr(torch, "compile", compile_function)
    tiny = workloads.CONFIGS["qwen3-moe"] | workloads.sizes(16, 16, 4, 1)
    tiny |= {"vocab_size": 67, "head_dim": 8, "num_experts": 12, "moe_intermediate_size": 8}
    monkeypatch.setitem(workloads.CONFIGS, "qwen3-moe", tiny)
    workload = programs.ExpertTraining("qwen3-moe", 2, 8, torch.bfloat16)
    monkeypatch.setattr(suites, "ExpertTraining", lambda *_: workload)
    status, rows = bench("experts-model", "--jobs=0", "--no-charts")
    assert (status, [row.error for row in rows]) == (0, [""] * 2)
    assert [list(row.seconds)[1] for row in rows] == ["torch.compile", "as shipped"]
    assert is_ours == {"tcmm": True, "inductor": False}
