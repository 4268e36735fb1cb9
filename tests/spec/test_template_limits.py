import time
import tracemalloc
from decimal import Decimal

import pytest

from perdure.spec.errors import Fault
from perdure.spec.templates.budget import MAX_SECONDS
from perdure.spec.templates.language import render

SCOPE = {
    "n": 999_999_999,
    "text": "ab\t\n" * 25_000,
    "word": "a" * 2_000_000,
    "numbers": list(range(100_000)),
    "lists": [[1] * 10] * 200_000,
    "long": Decimal("1" * 1_000_000 + ".5"),
    "power": "1e999999999",
    "field": "%999999999d",
}
SIZE, DIGITS, TIME = "million characters", "over 4,300 digits", "takes over 1 s"


def refusal(source):
    with pytest.raises(Fault) as caught:
        render(source, SCOPE)
    assert caught.value.code == "template_error"
    return caught.value.message


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("3 ** n", DIGITS),
        ("(9 ** 4000) * (9 ** 4000)", DIGITS),
        ("3.5 ** n", "out of range"),
        ("1.5 | round(n)", "out of range"),
        ("1.5 | round(-n)", "out of range"),
        ("power | decimal | int", DIGITS),
        ("decimal(power)", DIGITS),
        ("long | int", DIGITS),
        ("long.as_integer_ratio()", DIGITS),
        ("'%d' % long", DIGITS),
        ("word | int(base=16)", DIGITS),
        ("'-' * n", SIZE),
        ("n * [0]", SIZE),
        ("[text] * 100000", SIZE),
        ("[range(100000)] * 100000", SIZE),
        ("field % 1", SIZE),
        ("field is odd", "not a number"),
        ("'%*d' % (n, 1)", SIZE),
        ("'%.*f' | format(n, 1)", SIZE),
        ("'%(a)999999999s' % {'a': 1}", SIZE),
        ("('%(a)s' * 10000) % {'a': text}", SIZE),
        ("'{:{}}'.format(1, n)", SIZE),
        ("'{a:.{b}f}'.format_map({'a': 1.5, 'b': n})", SIZE),
        ("('{0}' * 10000).format(text)", SIZE),
        ("'a' | center(n)", SIZE),
        ("'a' | center(width=n)", SIZE),
        ("['a'] | map('center', n)", SIZE),
        ("text | indent(100000)", SIZE),
        ("text | indent(text)", SIZE),
        ("'a'.ljust(n)", SIZE),
        ("('a' | attr('rjust'))(n)", SIZE),
        ("'a'.encode().zfill(n)", SIZE),
        ("text.expandtabs(100000)", SIZE),
        ("n.to_bytes(length=n)", SIZE),
        ("[1] | batch(n, 0)", SIZE),
        ("[1] | slice(n)", SIZE),
        ("text | replace('a', text)", SIZE),
        ("text.replace('', text)", SIZE),
        ("text.translate({97: text})", SIZE),
        ("numbers | join(text)", SIZE),
        ("text.join(numbers[:1000] | map('string'))", SIZE),
        ("numbers[:1000] | map(attribute='missing', default=text) | join", SIZE),
        ("{}.fromkeys(numbers, text)", SIZE),
        ("text | wordwrap(1, wrapstring=text)", SIZE),
        ("word | wordwrap(1)", "at most 200,000 characters"),
        ("text | urlize", "at most 5,000 characters"),
        ("word.strip(word)", "another long text"),
    ],
)
def test_what_would_be_huge_is_refused_before_it_is_made(expression, cause):
    tracemalloc.start()
    try:
        assert cause in refusal(f"{{{{ {expression} }}}}")
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("Total: {{ long }}", DIGITS),
        ("Line: {{ 'a' | center(999999999) }}", SIZE),
        ("{% for a in numbers %}{{ text }}{% endfor %}", SIZE),
        ("{% for a in numbers %}" + "x" * 1000 + "{% endfor %}", SIZE),
        ("{% macro f(s) %}{{ f(s ~ s) }}{% endmacro %}{{ f(text) }}", SIZE),
        ("{% macro f(s) %}{{ f([s, s]) }}{% endmacro %}{{ f(text) }}", SIZE),
        ("{% for a in numbers %}{% for b in numbers %}{% endfor %}{% endfor %}", TIME),
        ("{% for a in numbers if -1 in numbers %}{% endfor %}", TIME),
        ("{% macro f(k) %}{% if k %}{{ f(k - 1) }}{{ f(k - 1) }}{% endif %}{% endmacro %}{{ f(50) }}", TIME),
        ("{{ numbers | reject('in', numbers) }}", TIME),
        ("{{ lists | sum(start=[]) }}", TIME),
    ],
    ids=lambda value: value[:70],
)
def test_what_keeps_growing_or_going_is_stopped(source, cause):
    assert cause in refusal(source)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{{ 2 ** 64 }} {{ 1 ** n }} {{ 1.05 ** 2 }}", "18446744073709551616 1 1.1025"),
        ("{{ '-' * 3 ~ 1 ~ none }}", "---1None"),
        ("{{ '%05d: %.2f, 100%% 99999999999' % (n, 1.5) }}", "999999999: 1.50, 100% 99999999999"),
        ("{{ '%(a)3s' | format(a=1) }} {{ '{:>{},}'.format(n, 12) }}", "  1  999,999,999"),
        ("{{ [1, 2, 3] | batch(2, 0) }}", [[1, 2], [3, 0]]),
        ("{{ [1, 2, 3] | batch(n) }}", [[1, 2, 3]]),
        ("{{ [1, 2, 3] | slice(2) }}", [[1, 2], [3]]),
        ("{{ [1, 2, 3] | select('odd') | map('string') | join(d='+') }}", "1+3"),
        ("{{ none | map('string') }}", []),
        ("{{ text | replace('a', text, 1) | length }}", 199_999),
        ("{% for k, v in {'a': 1}.items() if v %}{% set w = 3 %}{{ k.zfill(w) }}{{ loop.length }}{% endfor %}", "00a1"),
        ("{% set a, b = 1, n %}{% filter upper %}x{{ [a, b][1:] }}{% endfilter %}", "X[999999999]"),
        ("{{ numbers | sum }}", 4_999_950_000),
        ("{{ (word * 16) | length }}", 32_000_000),
    ],
)
def test_the_limits_change_no_ordinary_result(source, value):
    assert render(source, SCOPE) == value


def test_time_spent_waiting_for_the_processor_does_not_count():
    def slowly():
        time.sleep(MAX_SECONDS + 0.1)
        yield from "ab"

    assert render("{% for a in letters %}{{ a }}{% endfor %}", {"letters": slowly()}) == "ab"
