import pytest

from perdure.runtime.findings import BadApp
from perdure.runtime.intent_examples import read_examples

EXPECTED = {"order": ["Where is it, please?"], "refund": ["我想申请退款，请问怎么办理这个订单的退款手续"]}
ONE, TWO = EXPECTED["order"][0], EXPECTED["refund"][0]
CLEAN = f'text,intent\n"{ONE}",order\n{TWO},refund\n'


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", CLEAN.encode()),
        ("a.CSV", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", CLEAN.encode("gb18030")),
        ("a.txt", f"text\tintent\n{ONE}\torder\n{TWO}\trefund".encode("utf-16")),
        ("a.csv", f"Our intents;;\n\n Intent ;Note;TEXT\norder;;{ONE}\n;;\nrefund ;x;{TWO}\n".encode()),
        ("a.jsonl", f'{{"Text": "{ONE}", "intent": "order"}}\r\n\r\n{{"text": "{TWO}", "intent": "refund"}}'.encode()),
        ("a.json", f'[{{"text": "{ONE}", "intent": "order"}},\n{{"text": "{TWO}", "intent": "refund"}}]'.encode()),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_files_as_people_save_them_read_alike(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read_examples(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "question,label\na,b", "a.csv:1: error: No row names the columns"),
        ("a.csv", "text,intent\nhello,a\nwell, hello,a", "a.csv:3: error: This row has more cells"),
        ("a.csv", "text,intent\nhello,", "a.csv:2: error: This row has no intent"),
        ("a.csv", "text,intent\nhello,greet\nhi,Greet", "a.csv:3: error: The intent 'Greet' differs"),
        ("a.jsonl", '{"text": "a", "intent": "b"}\n{"text": ', "a.jsonl:2: error: This is not JSON"),
    ],
)
def test_a_bad_row_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadApp, match=message):
        read_examples(tmp_path / name)
