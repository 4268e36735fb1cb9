import pytest

from perdure.llm.citations import Sources


def passage(name, content="Text."):
    return {"chunk_id": name, "content": content, "score": 0.5, "metadata": {"source": f"/{name}"}}


@pytest.fixture
def sources():
    sources = Sources()
    sources.numbered([passage("a"), passage("b", "Tick box [12] and line [3] of the form."), passage("c")])
    return sources


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Yes [1, 2].", [1, 2]),
        ("Yes [1-3].", [1, 2, 3]),
        ("Yes [1–2][3].", [1, 2, 3]),
        ("是的【1】。", [1]),
        ("是的【1、3】。", [1, 3]),
        ("Yes【2†L4-L6】.", [2]),
        ("Tick box [12] [2].", [2]),
        ("Fill in line [3] [2].", [2]),
        ("It is number [12] that you tick [2].", [2]),
        ("Smith v Jones [2019] holds [1].", [1]),
        ("Ages [18-65] only [1].", [1]),
    ],
)
def test_marks_count_and_quoted_brackets_stay(sources, text, numbers):
    assert [citation["number"] for citation in sources.cited_in(text, or_all=True)] == numbers
    assert sources.without_false_marks(text) == text


def test_marks_of_passages_that_were_never_shown_go(sources):
    assert sources.without_false_marks("A [9]. B [2-5]. C [1, 7].") == "A. B [2, 3]. C [1]."


def test_a_model_is_shown_no_id_and_no_score():
    record = {"id": "r1", "data": {"drink": "tea"}, "score": 0.4, "source": {}, "created_at": 1}
    assert Sources().numbered({"found": [passage("a")], "recalled": [record]}) == {
        "found": [{"number": 1, "source": "/a", "content": "Text."}],
        "recalled": [{"drink": "tea"}],
    }
