"""What every index must do. Weaviate is never mocked."""

import numpy as np
import pytest

from perdure.rag.index import Entry, Scope
from perdure.rag.lance import LanceIndex
from perdure.rag.terms import terms
from perdure.rag.weaviate import WeaviateIndex
from perdure.spec.errors import Unavailable
from perdure.spec.values import digest
from perdure.workers.temporal_server import free_port
from tests.support import WEAVIATE_GRPC_URL, WEAVIATE_URL, fresh, needs_weaviate

SHARED = Scope(["shared"])


@pytest.fixture(params=["embedded", pytest.param("weaviate", marks=needs_weaviate)])
async def reopen(request, tmp_path):
    name, opened = f"Test_{fresh()}", []

    def make():
        opened.append(
            LanceIndex(tmp_path)
            if request.param == "embedded"
            else WeaviateIndex(name, WEAVIATE_URL, WEAVIATE_GRPC_URL)
        )
        return opened[-1]

    yield make
    if request.param == "weaviate":
        await opened[-1]._client.collections.delete(name)
    for index in opened:
        await index.close()


@pytest.fixture
def index(reopen):
    return reopen()


def towards(angle):
    return np.array([np.cos(angle), np.sin(angle), 0, 0], np.float32)


def entry(name, text="common", angle=0.0, document="doc", folder="folder", owner="shared"):
    return Entry(digest(name), document, folder, owner, terms(text), towards(angle))


def ids(*names):
    return [digest(name) for name in names]


async def both_legs(index, tenant, scope=SHARED, limit=50):
    near = {id for id, _ in await index.nearest(tenant, towards(0), scope, limit)}
    assert near == {id for id, _ in await index.matching(tenant, ["common"], scope, limit)}
    return near


async def test_nearest_gives_cosines_best_first(index):
    await index.upsert("t", [entry("far", angle=2), entry("near", angle=0.1), entry("between", angle=1)])
    hits = await index.nearest("t", towards(0), SHARED, 2)
    assert [id for id, _ in hits] == ids("near", "between")
    assert [score for _, score in hits] == pytest.approx(np.cos([0.1, 1]), abs=0.01)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("returning kettles", ["twice", "once"]),
        ("退款", ["zh"]),
        ("xk-42", ["zh"]),
        ("王芳", ["zh"]),
        ("shared", []),
        ("", []),
    ],
)
async def test_keywords_are_ranked_and_found_in_chinese_too(index, query, found):
    texts = {
        "once": "The kettle is blue",
        "twice": "Return the kettle",
        "zh": "王芳为型号XK-42申请退款",
        "other": "Tea",
    }
    await index.upsert("t", [entry(name, text) for name, text in texts.items()])
    assert [id for id, _ in await index.matching("t", terms(query), SHARED, 10)] == ids(*found)


async def test_filters_apply_before_the_limit(index):
    crowd = [entry(n, "common common", document="crowd", folder="big") for n in range(200)]
    hidden = [entry("a", angle=2, folder="f1"), entry("b", angle=2, document="d2"), entry("c", angle=2, owner="u1")]
    await index.upsert("t", crowd + hidden)
    assert await both_legs(index, "t", Scope(["shared"], False, ["f1"], ["d2"]), 3) == set(ids("a", "b"))
    assert await both_legs(index, "t", Scope(["shared"], False, [], ["d2"]), 3) == set(ids("b"))
    assert await both_legs(index, "t", Scope(["u1"]), 3) == set(ids("c"))
    assert await both_legs(index, "t", Scope(["u"]), 3) == set()
    assert await both_legs(index, "t", Scope(["shared"], False), 3) == set()


async def test_tenants_are_apart_and_a_new_one_is_empty(index):
    tenants = ["a@example.com", "A@example.com", "商店", "../a"]
    assert await both_legs(index, tenants[0]) == await index.ids(tenants[0]) == set()
    await index.delete(tenants[0], ids("nothing"))
    for tenant in tenants:
        await index.upsert(tenant, [entry(tenant)])
    assert [await both_legs(index, tenant) for tenant in tenants] == [set(ids(tenant)) for tenant in tenants]


async def test_a_write_replaces_a_delete_removes_and_both_last(index, reopen):
    await index.upsert("t", [entry("a", "old"), entry("b"), entry("c")])
    await index.upsert("t", [entry("a", "common")])
    await index.delete("t", ids("b", "unknown"))
    for view in (index, reopen()):
        assert await both_legs(view, "t") == await view.ids("t") == set(ids("a", "c"))
        assert await view.matching("t", ["old"], SHARED, 5) == []


async def test_more_than_ten_thousand_are_listed_and_deleted(index):
    await index.upsert("t", [entry(n, angle=n) for n in range(10_100)])
    assert len(await index.ids("t")) == 10_100
    await index.delete("t", ids(*range(1, 10_100)))
    assert await index.ids("t") == set(ids(0))


async def test_a_dead_weaviate_is_a_clear_error():
    index = WeaviateIndex("Test", f"http://127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}")
    with pytest.raises(Unavailable, match="Weaviate cannot be used"):
        await index.nearest("t", towards(0), SHARED, 1)
    await index.close()
