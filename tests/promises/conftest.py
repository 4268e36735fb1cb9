import pytest

from tests.support import BANK


@pytest.fixture(scope="module")
def bank(start):
    with start(BANK) as served:
        yield served
