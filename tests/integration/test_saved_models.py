"""Models that earlier releases saved still open, and give the results that they gave then."""

from itertools import product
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


def load(path):
    model, form = path.stem.split("_", 1)
    if form in ("scripted", "traced"):
        return torch.jit.load(path)
    if form in ("exported", "decomposed"):
        return torch.export.load(path).module()
    if form == "pickled":
        return torch.load(path, weights_only=False)
    network = make.MODELS[model][0]()
    network.load_state_dict(torch.load(path))
    return network


SAVED = [
    pytest.param(
        path,
        id=f"{folder.name}-{path.stem}",
        marks=[TORCHSCRIPT] if path.stem.endswith(("scripted", "traced")) else [],
    )
    for folder in FOLDERS
    for path in sorted(folder.glob("*_*.pt*"))
]


@pytest.mark.parametrize("path", SAVED)
def test_a_saved_model_gives_the_saved_results(path):
    sample = torch.load(path.with_name("sample.pt"))
    expected = sample[path.stem.partition("_")[0]]
    assert_close(load(path)(sample["input"]), expected, rtol=1e-4, atol=1e-4)


def test_no_saved_model_is_missing():
    assert [len([*folder.glob("*_*.pt*")]) for folder in FOLDERS] == [7, 14]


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
    used = {}
    for name in product(("later", "operators"), ("exported.pt2", "decomposed.pt2")):
        for operator, names in arguments_used("_".join(name)).items():
            used.setdefault(operator, set()).update(names)
    assert len(used) == 20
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
