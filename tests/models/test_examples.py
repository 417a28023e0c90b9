"""The examples run, on the GPU if there is one, and print what they promise."""

import re
import runpy

import pytest
import torch


@pytest.fixture
def output_of(capsys):
    def run(example):
        runpy.run_module(f"examples.{example}", run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.slow
def test_the_transformers_model_has_one_loss_all_three_ways(output_of):
    pytest.importorskip("transformers")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output_of("transformers_model"))]
    torch.cuda.empty_cache()
    assert losses == pytest.approx([losses[0]] * 3, rel=2e-3)


@pytest.mark.slow
def test_the_fused_loss_is_the_models_own(output_of):
    pytest.importorskip("transformers")
    stock, fused = map(float, re.findall(r"loss (\S+)", output_of("fused_loss")))
    torch.cuda.empty_cache()
    assert fused == pytest.approx(stock, rel=1e-5)


def test_float32_logits_are_far_closer(output_of):
    rounded, ours = map(float, re.findall(r"error (\S+)", output_of("float32_logits")))
    assert ours < rounded / 100


def test_no_element_changes_with_the_batch(output_of):
    counts = re.findall(r"\d+: (\d+)", output_of("batch_invariance").splitlines()[-1])
    assert len(counts) == 4
    if torch.cuda.is_available():
        assert counts == ["0"] * 4
