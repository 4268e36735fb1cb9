"""The knowledge page in a browser."""

from playwright.sync_api import expect

from tests.support import write_app

MAIL = b"""Subject: Hours
Content-Type: multipart/mixed; boundary=b

--b

We close at three.
--b
Content-Type: application/zip; name="<i>old.zip"

PK
--b--
"""


def test_what_was_left_out_is_shown_at_the_upload_and_stays_with_the_document(page, start, tmp_path):
    gap = "Attachment <i>old.zip: Files of type .zip cannot be indexed."
    with start(write_app(tmp_path, "name: a\nlanguage: en\nroles: {a: {}}")) as app:
        page.goto(app.stack.url + app.post("/v1/logins")["path"])
        page.goto(f"{app.stack.url}/console/knowledge")
        page.locator("input[type=file]").set_input_files(
            {"name": "a.eml", "mimeType": "message/rfc822", "buffer": MAIL}
        )
        expect(page.locator("#uploads")).to_contain_text(gap)
        expect(page.locator("#documents")).to_contain_text("Parts that were left out: 1")
        page.locator("#documents a").click()
        expect(page.locator("#gaps")).to_contain_text(gap)
