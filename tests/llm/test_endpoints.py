import os

import pytest

from perdure.llm.endpoints import resolve
from perdure.llm.profiles import Asker, Profile
from perdure.llm.prompt import Prompt
from perdure.spec.app import Model


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_API_KEY", "for openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for anthropic")


def test_the_default_key_goes_only_to_the_default_server(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert resolve(Model(model="m")).api_key == "for openai"
    assert resolve(Model(model="m", base_url="http://127.0.0.1:2/v1")).api_key == ""
    assert resolve(Model(model="m", api="anthropic")).api_key == "for anthropic"
    assert resolve(Model(model="m", api="anthropic", base_url="http://127.0.0.1:1/v1")).api_key == ""


@pytest.mark.parametrize(
    ("settings", "api", "key"),
    [
        ({"model": "gpt-5.6"}, "responses", "for openai"),
        ({"model": "gpt-5.6", "extra_body": {"reasoning_effort": "low"}}, "responses", "for openai"),
        ({"model": "gpt-4.1", "extra_body": {"seed": 1}}, "chat", "for openai"),
        ({"model": "gpt-audio"}, "chat", "for openai"),
        ({"model": "gpt-5.6", "api": "chat"}, "chat", "for openai"),
        ({"model": "claude-sonnet-4-5"}, "anthropic", "for anthropic"),
        ({"model": "any", "base_url": "https://api.anthropic.com/v1/"}, "anthropic", "for anthropic"),
        ({"model": "claude-sonnet-4-5", "base_url": "http://gateway.test/v1"}, "chat", ""),
        ({"model": "m", "base_url": "https://api.openai.com.example.test/v1"}, "chat", ""),
    ],
)
def test_the_api_is_chosen_for_the_server(settings, api, key):
    model = Model(**settings)
    endpoint = resolve(model)
    offer = Profile(endpoint).first_offer(model, Prompt("r", "", "", [], []), Asker("t", "k"))
    assert (offer.api, endpoint.api_key) == (api, key)


def test_openai_variables_alone_can_name_anthropic(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.anthropic.com/v1/")
    endpoint = resolve(Model(model="claude-sonnet-4-5"))
    assert (endpoint.is_anthropic, endpoint.base_url, endpoint.api_key) == (
        True,
        "https://api.anthropic.com",
        "for openai",
    )
