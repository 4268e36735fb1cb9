import pytest

from tests.support import MODELS


@pytest.fixture(scope="module")
def app(start):
    with start(MODELS) as served:
        yield served
