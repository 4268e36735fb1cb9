import pytest

from tests.support import RECALL


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def app(request, start):
    url = request.getfixturevalue("new_postgres")() if request.param == "postgres" else None
    with start(RECALL, database_url=url) as served:
        yield served
