"""A form with a field of each kind, and a way to answer it without a server."""

from datetime import date

from perdure.forms.form import Form
from perdure.forms.reading import read

WEDNESDAY = date(2027, 1, 6)
DATE = {"type": "string", "format": "date"}
HOTEL = {
    "properties": {
        "name": {"type": "string"},
        "check_in": DATE,
        "check_out": DATE,
        "guests": {"type": "integer"},
        "room": {"enum": ["single", "double", "suite", "junior_suite"]},
        "breakfast": {"type": "boolean"},
        "amount": {"type": "number"},
        "reason": {"type": "string"},
        "email": {"type": "string", "format": "email"},
        "booking": {"type": "string", "pattern": "^[A-Z0-9]{6}$"},
        "policy_id": {"type": "string", "pattern": r"^P-\d{4}$"},
    }
}


def message(text):
    return {"content": text, "data": {}, "files": []}


def answer(asked, text, known=None, schema=HOTEL, today=WEDNESDAY, **options):
    return read(Form(schema, known or {}, asked, today, **options), message(text))
