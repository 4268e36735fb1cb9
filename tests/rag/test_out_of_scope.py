"""What a classifier rejects, on the real English model."""

import pytest

from perdure.rag.intents import bare
from perdure.rag.intents.classifiers import classify, learn
from perdure.rag.models.inference import ENGLISH_INTENTS, SearchModels
from perdure.runtime.settings import Settings
from perdure.store.knowledge.embeddings import Embedding

TINY = {
    "delivery": ["Where is my parcel?", "When will my order arrive?", "Track my package"],
    "refund": ["I want my money back", "Please refund this order", "How do I get a refund?"],
    "hours": ["When do you open?", "Are you open on Sunday?", "What time do you close?"],
}


@pytest.fixture
async def embedder():
    models = SearchModels(Settings().cache_dir)
    yield await models.get("embed", Embedding(ENGLISH_INTENTS))
    await models.close()


@pytest.fixture
def intents_of(embedder):
    async def intents_of(examples, texts, threshold=None):
        found = await classify(embedder, await learn(embedder, examples), list(examples), texts, threshold)
        return [each["intent"] for each in found]

    return intents_of


async def test_three_examples_an_intent_still_take_new_wordings(intents_of):
    texts = ["my package has not come", "can I be reimbursed", "is the shop open late today", "How do volcanoes form?"]
    assert await intents_of(TINY, texts) == ["delivery", "refund", "hours", None]


async def test_a_text_that_is_near_the_examples_but_fits_no_intent_is_rejected(embedder, intents_of):
    actions = ["Turn on the {}", "Can you check the {}?", "I need help with the {}", "Please reset the {}"]
    things = ["heating", "alarm", "oven", "radio", "garage door", "printer", "sprinkler", "lights", "camera", "router"]
    examples = {thing: [action.format(thing) for action in actions] for thing in things}
    texts = ["Could you reset the printer?", "Turn on the dishwasher"]
    assert await intents_of(examples, texts) == ["printer", None]
    # A threshold is on nearness alone, which the second text has.
    nearness = float((await learn(embedder, examples)).threshold)
    assert None not in await intents_of(examples, texts, threshold=nearness)


async def test_a_bare_answer_needs_an_intent_that_has_such_examples(intents_of):
    texts = ["Yes", "the second one", "yes please"]
    assert await intents_of(TINY, texts) == [None, None, None]
    assert await intents_of(TINY | {"affirm": ["yes", "sure", "yeah ok"]}, texts) == ["affirm", None, "affirm"]
    assert None not in await intents_of(TINY, texts, threshold=0)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("No problem!", {"agreement"}),
        ("no, the other one", {"refusal", "choice"}),
        ("好的，谢谢", {"agreement", "thanks"}),
        ("就第二个吧", {"choice"}),
        ("Yes, refund it", set()),
        ("A1001", set()),
        ("你好", set()),
        ("不能登录", set()),
        ("", set()),
    ],
)
def test_a_message_is_bare_only_if_it_says_nothing_else(text, kinds):
    assert bare.kinds_of(text) == kinds
