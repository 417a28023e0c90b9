"""Models that earlier releases saved still open, and give the results that they gave then."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from tests.fixtures import make
from tests.integration.processes import run_python

FOLDERS = sorted(path.parent for path in Path(make.__file__).parent.glob("*/sample.pt"))
TORCHSCRIPT = pytest.mark.skipif(
    not hasattr(torch.jit, "load"), reason="PyTorch has no TorchScript"
)
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


def load_torchscript(path):
    return torch.jit.load(path)


def load_export(path):
    return torch.export.load(path).module()


def load_state_dict(path):
    network = make.layers()
    network.load_state_dict(torch.load(path))
    return network


LOADERS = [
    pytest.param("operators_scripted.pt", load_torchscript, marks=TORCHSCRIPT),
    pytest.param("operators_traced.pt", load_torchscript, marks=TORCHSCRIPT),
    pytest.param("layers_scripted.pt", load_torchscript, marks=TORCHSCRIPT),
    ("operators_exported.pt2", load_export),
    ("operators_decomposed.pt2", load_export),
    ("layers_pickled.pt", lambda path: torch.load(path, weights_only=False)),
    ("layers_state_dict.pt", load_state_dict),
]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize(("name", "load"), LOADERS, ids=lambda v: v if isinstance(v, str) else "")
def test_a_saved_model_gives_the_saved_results(folder, name, load):
    sample = torch.load(folder / "sample.pt")
    result = load(folder / name)(sample["input"])
    assert_close(result, sample[name.partition("_")[0]], rtol=1e-4, atol=1e-4)


def arguments_used(name):
    """For each operator in a saved export, the names of the arguments that some call sets."""
    used = {}
    for node in torch.export.load(FOLDERS[-1] / name).graph.nodes:
        operator, positional = node.target, len(node.args)
        if node.op == "call_function" and operator.__name__.startswith("auto_functionalized"):
            operator, positional = node.args[0], 1  # The tensor that it writes is passed apart
        if getattr(operator, "namespace", None) == "tcmm":
            names = [argument.name for argument in operator._schema.arguments]
            used.setdefault(operator, set()).update(names[:positional], node.kwargs)
    return used


def test_the_newest_fixtures_use_every_argument_of_every_operator():
    used = arguments_used("operators_exported.pt2") | arguments_used("operators_decomposed.pt2")
    assert len(used) == 9
    for operator, names in used.items():
        assert names >= {argument.name for argument in operator._schema.arguments}, operator


_LOAD_WITHOUT_TCMM = """
import os, sys, torch
os.dup2(1, 2)  # torch.export logs the cause, and raises a general error
try:
    {load}(sys.argv[1])
except Exception as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("load", "name", "message"),
    [
        pytest.param(
            "torch.jit.load", "layers_scripted.pt", "Unknown builtin op: tcmm::", marks=TORCHSCRIPT
        ),
        ("torch.export.load", "operators_exported.pt2", "We failed to resolve torch.ops.tcmm."),
    ],
)
def test_the_docs_quote_the_error_of_a_forgotten_import(load, name, message):
    program = _LOAD_WITHOUT_TCMM.format(load=load)
    assert message in run_python("-c", program, FOLDERS[-1] / name)
    assert message in (Path(__file__).parents[2] / "docs/integration.md").read_text()
