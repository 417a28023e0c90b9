import pytest
import torch

from torch_tcmm.compiler import loss_pass

pytest.register_assert_rewrite("tests.compiler.support")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()


@pytest.fixture(autouse=True)
def _small_losses_are_fused(monkeypatch):
    monkeypatch.setattr(loss_pass, "FEWEST_LOGITS", 1)
    monkeypatch.setattr(loss_pass, "FEWEST_CLASSES", 1)
