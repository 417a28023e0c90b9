"""The planted faults still fit the sources and the tests."""

import re

import pytest

from scripts.build import ROOT
from tests.stress.planted import FAULTS


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_the_patch_applies_and_its_tests_exist(fault):
    assert fault.patched_source() != (ROOT / fault.source).read_text()
    assert (ROOT / (fault.compiled_in or fault.source)).suffix in (".cpp", ".cu", ".py")
    for name in re.findall(r"test_\w+", fault.test_names):
        assert f"def {name}" in (ROOT / fault.test_file).read_text()
