import pytest
import torch

pytest.register_assert_rewrite("tests.experts.support")

from tests.experts.support import Target  # noqa: E402
from tests.support import paths  # noqa: E402


def _on_gpu(kernel, dtypes=paths.FLOATS):
    return pytest.param(Target("cuda", kernel, dtypes), id=kernel or "cuda", marks=pytest.mark.gpu)


_CPU = pytest.param(Target("cpu", None, (torch.bfloat16, torch.float32)), id="cpu")
_FAMILIES = [_on_gpu("wgmma", paths.HALVES), _on_gpu("wmma", paths.HALVES), _on_gpu("tiled")]
_CONFIGURATIONS = [
    _on_gpu(name + multicast, config.dtypes)
    for name, config in paths.GROUPED.items()
    for multicast in (("", "@1x2", "@2x1") if config.family == "wgmma" else ("",))
]


def _served(target):
    if refusal := paths.family_refusal(target.kernel, target.dtypes[0]):
        pytest.skip(refusal)
    dtypes = (dtype for dtype in target.dtypes if not paths.family_refusal(target.kernel, dtype))
    return target._replace(dtypes=tuple(dtypes))


@pytest.fixture(params=[_CPU, _on_gpu(None), *_FAMILIES])
def family(request):
    """The CPU, the planner's choice, and each family that has grouped kernels."""
    return _served(request.param)


@pytest.fixture(params=[_CPU, _on_gpu(None), *_CONFIGURATIONS])
def configuration(request):
    """The CPU, the planner's choice, and each grouped configuration with each multicast."""
    return _served(request.param)


@pytest.fixture
def fresh_compiler():
    torch.compiler.reset()
