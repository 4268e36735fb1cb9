"""A model reads what it is given."""

import io

import docx
import openpyxl
from PIL import Image

from perdure.testing import Call, Refuse, user_text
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
    assert model.requests[1]["messages"][:2] == model.requests[0]["messages"]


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


def test_text_of_any_kind_is_passed_as_it_was_written(app, model):
    texts = {
        "a.json": '{"refund":null,"tags":["a, b","c"]}',
        "b.log": "12:00 disk full",
        "c.csv": "Größe;Preis\n5;1,20",
    }
    model.script("Read.")
    app.say(fresh(), with_files("Look", *(upload(app, name, text.encode()) for name, text in texts.items())))
    assert all(text in user_text(model.requests[0]) for text in texts.values())


def test_pictures_are_sent_in_a_form_that_servers_take_and_a_bad_one_hides_no_other(app, model):
    def picture(kind, width):
        Image.new("RGB", (width, 10)).save(out := io.BytesIO(), kind)
        return out.getvalue()

    files = [picture("JPEG", 10), picture("TIFF", 10), picture("PNG", 9000), b"no picture"]
    model.script(Refuse(400, "Could not process image"), "Seen.")
    blocks = [{"type": "image", "file": upload(app, "x.png", data)} for data in files]
    assert app.say(fresh(), blocks)["status"] == "completed"
    text, *pictures = model.requests[1]["messages"][-1]["content"]
    assert [part["image_url"]["url"][:26] for part in pictures] == ["data:image/jpeg;base64,/9j"] * 3
    assert "1 of the pictures or recordings here cannot be shown" in text["text"]
