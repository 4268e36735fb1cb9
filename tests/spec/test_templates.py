from decimal import Decimal

import pytest

from perdure.spec.errors import Fault
from perdure.spec.templates.language import Failed, Said, holds, render
from perdure.spec.wording import choose

SCOPE = {
    "order": {"items": [{"price": Decimal("19.90")}, {"price": Decimal("0.10")}], "note": "{{ 7 * 7 }}"},
    "skipped": None,
    "broken": Failed(error={"code": "timeout"}),
    "answer": Said(content="Hello.", citations=[]),
}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{{ order.items | length }}", 2),
        (" {{ order.items[0].price }}\n", Decimal("19.90")),
        ("${{ order.items | sum(attribute='price') }}", "$20.00"),
        ("{{ order.items[0].price * 1.1 }}", Decimal("21.890")),
        ("{{ 0.1 + 0.2 }}", Decimal("0.3")),
        ("{{ 1 / 4 }}", Decimal("0.25")),
        ("{{ 2.665 | round(2) }}", Decimal("2.67")),
        ("{{ order.items | map(attribute='price') }}", [Decimal("19.90"), Decimal("0.10")]),
        ("{{ order.note }}", "{{ 7 * 7 }}"),
        ("Note: {{ order.note }}", "Note: {{ 7 * 7 }}"),
        ("{{ '007' }}", "007"),
        ("[{{ skipped }}] {{ answer }}", "[] Hello."),
        ("{{ broken is none and not broken and broken.error.code }}", "timeout"),
    ],
)
def test_values(source, value):
    found = render(source, SCOPE)
    assert (found, type(found)) == (value, type(value))


def test_a_condition_compares_decimals_exactly():
    assert not holds("amount > 100.10", {"amount": Decimal("100.10")})


@pytest.mark.parametrize(
    "source",
    [
        "{{ missing }}",
        "{{ [order.missing] }}",
        "{{ order.missing is not none }}",
        "{{ skipped.total }}",
        "{{ order.keys }}",
        "{{ order.note.__class__ }}",
        "{{ order.items.append(1) }}",
    ],
)
def test_what_is_missing_or_unsafe_is_an_error(source):
    with pytest.raises(Fault, match="Could not evaluate"):
        render(source, SCOPE)


@pytest.mark.parametrize(("locale", "text"), [("zh_TW", "tw"), ("ZH-cn", "zh"), ("pt", "br"), ("fr", "en")])
def test_wording_takes_the_nearest_locale(locale, text):
    assert choose({"zh": "zh", "zh-TW": "tw", "pt-BR": "br", "en": "en"}, locale) == text
