"""The Python examples of the README and of every page in docs/ run, and their links hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "DEVELOPERS.md")),
    *sorted(ROOT.glob("docs/*.md")),
]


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


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme]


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
