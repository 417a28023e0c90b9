import pytest

pytest.register_assert_rewrite("tests.cross_entropy.support")

from tests.cross_entropy.support import PATHS  # noqa: E402


@pytest.fixture(params=PATHS)
def path(request):
    return PATHS[request.param]
