"""The Python examples of the README and of every page in docs/ run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "DEVELOPERS.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    if page.name == "integration.md":
        pytest.importorskip("onnxscript")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile(examples_of(page), f"the examples of {page.name}", "exec"), names)
    if page.name == "integration.md":
        assert {path.name for path in tmp_path.iterdir()} >= {"model.pt2", "model.onnx"}
        assert all(parameter.grad is not None for parameter in names["model"].parameters())


def test_the_source_files_that_the_architecture_page_names_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    named = set(re.findall(r"`([\w/]+\.(?:h|cpp|cuh|cu|py))`", page))
    folders = (
        ROOT,
        ROOT / "csrc",
        ROOT / "csrc/plan",
        ROOT / "csrc/kernels/wgmma",
        ROOT / "torch_tcmm/compiler",
    )
    assert named
    assert not [name for name in named if not any((at / name).exists() for at in folders)]
