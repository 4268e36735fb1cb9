"""A model reads what it is given."""

import io

import docx
import openpyxl

from perdure.testing import Call, user_text
from tests.support import as_role, fresh, results_in, text_pdf


def upload(app, name, data, media_type=None, **form):
    return app.http.post("/v1/files", files={"file": (name, data, media_type)}, data=form).json()["id"]


def with_files(text, *files):
    return [{"type": "text", "text": text}, *({"type": "file", "file": file} for file in files)]


def saved(document):
    document.save(out := io.BytesIO())
    return out.getvalue()


def letter():
    document = docx.Document()
    document.add_paragraph("The boiler broke on Tuesday.")
    return saved(document)


def test_documents_reach_the_model_as_text_and_stay_the_same_in_later_turns(app, model):
    book = openpyxl.Workbook()
    book.active.append(["Part", "Price"])
    book.active.append(["Valve", 35])
    files = [
        upload(app, "invoice", text_pdf("Total due 412.50"), "application/pdf"),
        upload(app, "letter.DOCX", letter()),
        upload(app, "parts.xlsx", saved(book)),
        upload(app, "notes.txt", "Größe 5".encode("utf-16")),
        upload(app, "broken.pdf", b"%PDF-"),
    ]
    model.script("Read.", "Still.")
    app.say(name := fresh(), with_files("Check these", *files))
    app.say(name, "And now?")
    said = user_text(model.requests[0])
    assert all(text in said for text in ("412.50", "boiler broke", "Valve", "Größe 5", "broken.pdf could not be read"))
    assert model.requests[1]["messages"][1]["content"] == said


def test_a_long_document_is_searched_for_each_question(app, model):
    clauses = [f"Clause {n}. The parties agree to keep to the usual terms of trade, item {n}." for n in range(3000)]
    clauses[1700] = "Flood damage is covered up to 7,500 euros."
    clauses[2900] = "退款将在十四天内到账。"
    model.respond = lambda request: "Yes."
    app.say(name := fresh(), with_files("Are floods covered?", upload(app, "terms.md", "\n\n".join(clauses).encode())))
    app.say(name, "Up to how much?")
    app.say(name, "退款多久到账？")
    first, second, third = (request["messages"][-1]["content"] for request in model.requests)
    assert "Clause 0." in first and "7,500" in first and "7,500" in second and "十四天" in third
    assert len(first) < 20_000 and "7,500" not in user_text(model.requests[0])


def test_a_role_reads_the_file_in_its_input(app, model):
    model.script("Read.")
    app.run("reader", {"document": upload(app, "letter.docx", letter())})
    assert "boiler broke" in user_text(model.requests[0])


def test_workspace_read_reads_documents(app, model):
    model.script(Call("workspace_read", path="invoice.pdf"), "Read.")
    file = upload(app, "invoice.pdf", text_pdf("Total due 412.50"))
    app.say(fresh(), with_files("Read it", file), **as_role("clerk"))
    assert results_in(model.requests[1])[0]["data"]["text"].strip() == "Total due 412.50"
