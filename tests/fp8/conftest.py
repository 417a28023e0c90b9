import pytest
import torch

pytest.register_assert_rewrite("tests.fp8.support")

from tests.fp8.support import CASTING, Target  # noqa: E402
from tests.support import paths  # noqa: E402

_CPU = pytest.param(Target("cpu"), id="cpu")


def _on_gpu(kernel):
    return pytest.param(Target("cuda", kernel), id=kernel or "cuda", marks=pytest.mark.gpu)


def _served(target):
    if refusal := paths.family_refusal(target.kernel):
        pytest.skip(refusal)
    return target


@pytest.fixture(params=[_CPU, *map(_on_gpu, (None, "wmma", "tiled"))])
def family(request):
    """The CPU, the planner's choice, and the families that go through bfloat16."""
    return _served(request.param)


@pytest.fixture(params=[_CPU, _on_gpu(CASTING[0])])
def forced(request):
    """The CPU, and a configuration with which `precision="fp8"` runs in fp8 at any size."""
    return _served(request.param)


@pytest.fixture
def hopper():
    _served(Target("cuda", "wgmma"))


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()
