import pytest

from reference.pages import DOCS, PAGES


@pytest.mark.parametrize("name", PAGES)
def test_each_generated_page_is_up_to_date(name):
    assert (DOCS / name).read_text() == PAGES[name](), "Run `python -m reference`."
