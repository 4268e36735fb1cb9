import pytest

from tests.support import TEAM


@pytest.fixture(scope="module")
def team(start):
    with start(TEAM) as served:
        yield served
