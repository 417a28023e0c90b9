"""The examples in docs/integration.md run."""

import re
from pathlib import Path

import pytest


def test_the_examples_run_in_order(tmp_path, monkeypatch):
    pytest.importorskip("onnxscript")
    page = (Path(__file__).parents[2] / "docs/integration.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert {path.name for path in tmp_path.iterdir()} >= {"model.pt2", "model.onnx"}
    assert all(parameter.grad is not None for parameter in names["model"].parameters())
