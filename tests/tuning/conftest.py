import json
from pathlib import Path

import pytest

from torch_tcmm._library import BUILD_INFO, ops
from torch_tcmm.tuning import loading
from torch_tcmm.tuning.file import Card


@pytest.fixture
def sample():
    """A file of format 1, which every later release must read. Never edit it."""
    return Path(__file__).parents[1] / "fixtures/tuning_format_1.json"


@pytest.fixture
def document(sample):
    """The sample, as if this build had made it."""
    build = {name: BUILD_INFO[name] for name in ("version", "architectures")}
    return json.loads(sample.read_text()) | build


@pytest.fixture
def save(tmp_path):
    def saved(content):
        path = tmp_path / "my tuning.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return saved


@pytest.fixture(autouse=True)
def _on_an_h100(monkeypatch):
    monkeypatch.setattr(loading, "present_cards", lambda: [Card("H100", 90, 132)])
    yield
    ops._unload_tunings()
