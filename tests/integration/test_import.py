"""`import torch_tcmm` stays light, yet its registrations hold in either order of imports."""

import importlib
import sys

import pytest

from tests.integration.processes import run_python
from torch_tcmm.integrations.deferred import import_after

_HEAVY = ["torch._dynamo", "torch.distributed.tensor", "torch.onnx", "triton", "onnxscript"]
_HEAVY += ["transformers"]
_IMPORT_TCMM = f"""
before = set(sys.modules)
import torch_tcmm
assert not (set(sys.modules) - before) & set({_HEAVY})
assert not torch.cuda.is_initialized()
"""
_IMPORT_PYTORCHS_PARTS = """
from torch.distributed.tensor import DTensor
from torch.utils.flop_counter import flop_registry
"""
_CHECK = """
product = torch.ops.tcmm._product
assert product in flop_registry
assert product.default in DTensor._op_dispatcher.sharding_propagator.op_strategy_funcs
print("registered")
"""


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1], ids=["tcmm_first", "tcmm_last"])
def test_either_order_of_imports(order):
    imports = [_IMPORT_TCMM, _IMPORT_PYTORCHS_PARTS][::order]
    assert "registered" in run_python("-c", "".join(["import sys, torch", *imports, _CHECK]))


@pytest.fixture
def write_modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))

    def write(follower):
        (tmp_path / "a_leader.py").write_text("READY = True")
        (tmp_path / "a_follower.py").write_text(follower)

    yield write
    for name in ("a_leader", "a_follower"):
        sys.modules.pop(name, None)


def test_a_follower_waits_for_the_import_and_not_for_a_search(write_modules):
    write_modules("from a_leader import READY")
    import_after("a_leader", "a_follower")
    assert importlib.util.find_spec("a_leader")
    assert "a_follower" not in sys.modules
    importlib.import_module("a_leader")
    assert sys.modules["a_follower"].READY


def test_a_follower_that_fails_does_not_break_its_leader(write_modules):
    write_modules("from a_leader import GONE")
    import_after("a_leader", "a_follower")
    with pytest.warns(UserWarning, match="could not register with a_leader.*GONE"):
        assert importlib.import_module("a_leader").READY
