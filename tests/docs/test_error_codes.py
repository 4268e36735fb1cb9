import pytest

from perdure.api.problems import status_of
from perdure.spec import errors
from reference.error_search import PACKAGE, uses
from reference.errors import catalogue

CATALOGUE = catalogue()
# The web framework chooses these statuses, so no class of Perdure's gives them away.
FRAMEWORK_CODES = {"bad_request", "method_not_allowed"}


@pytest.fixture(scope="module")
def used():
    return uses()


def test_each_code_in_the_source_is_in_the_catalogue(used):
    missing = {use.code: use.place for use in used if use.code not in CATALOGUE}
    assert not missing, "Describe these in reference/errors.toml."


def test_each_code_in_the_catalogue_is_still_used(used):
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    computed = {code for code, entry in CATALOGUE.items() if entry.computed and entry.computed in source}
    unused = CATALOGUE.keys() - computed - {use.code for use in used}
    assert not unused, "Remove these from reference/errors.toml."


def test_each_status_in_the_catalogue_is_that_of_a_class_which_carries_the_code(used):
    possible = set()
    for use in used:
        if kind := next((getattr(errors, name) for name in use.makers if hasattr(errors, name)), None):
            possible.add((use.code, status_of(kind.__new__(kind))))
    stated = {(code, status) for code, entry in CATALOGUE.items() for status in entry.status}
    assert {code for code, _ in stated - possible} == FRAMEWORK_CODES


@pytest.mark.parametrize(
    ("source", "codes"),
    [
        ('Fault("plain", "A message.")', {"plain"}),
        ('class Clash(Fault): pass\nerrors.Clash("inherited", "A message.")', {"inherited"}),
        ('class Gone(Fault):\n def __init__(self, name): super().__init__("fixed", name)\nGone("x")', {"fixed"}),
        (
            'def check(value, code="default"): pass\ncheck("x", "second")\ncheck("x", code="named")',
            {"default", "second", "named"},
        ),
        ('code = "one" if x else "other"\nFault(code, "A message.")', {"one", "other"}),
        ('CODES = {404: "listed"}\nFault(CODES.get(x, "otherwise"), "A message.")', {"listed", "otherwise"}),
        ('error = {"code": "keyed", "message": "text"}', {"keyed"}),
        ('ValueError("text")', set()),
    ],
)
def test_the_search_finds_a_code_however_it_is_given(tmp_path, source, codes):
    (tmp_path / "faults.py").write_text("class Fault(Exception):\n def __init__(self, code, message): pass")
    (tmp_path / "anywhere").mkdir()
    (tmp_path / "anywhere" / "module.py").write_text(source)
    assert {use.code for use in uses(tmp_path)} == codes
