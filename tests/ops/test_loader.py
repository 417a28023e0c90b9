"""A library that cannot be loaded says how to rebuild it."""

import json

import pytest
import torch

from torch_tcmm import _library


def test_a_missing_library(tmp_path):
    with pytest.raises(ImportError, match=r"(?s)libtcmm.so is missing.*pip install.*make build"):
        _library.load(tmp_path)


@pytest.mark.parametrize("change", [{"torch": "1.2.3"}, {"cuda": "1.2.3"}], ids=str)
def test_a_library_built_for_another_torch(tmp_path, change):
    (tmp_path / "libtcmm.so").touch()
    (tmp_path / "build_info.json").write_text(json.dumps(_library.BUILD_INFO | change))
    with pytest.raises(ImportError, match=r"(?s)built for .*1\.2\.3.*pip install") as raised:
        _library.load(tmp_path)
    assert torch.__version__ in str(raised.value)
