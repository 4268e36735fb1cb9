import hashlib
import io
import json

import xlsxwriter

from perdure.cli.examples import EXAMPLES
from perdure.testing import Call, Refuse, until
from tests.support import calling, results_in, transcript, upload

SCRIPT = """
import hashlib, json, pandas
table = pandas.read_excel("sales.xlsx", engine="calamine", header=1{})
table.groupby("region").sum().to_excel("by region.xlsx")
sha = hashlib.sha256(open("sales.xlsx", "rb").read()).hexdigest()
print(json.dumps(dict(answer=sha, file="sales.xlsx", rows=len(table), totals=dict(amount=table.amount.sum()))))
"""


def test_tickets_are_made_by_flows_that_only_messages_join(start):
    with start(EXAMPLES / "tickets", model=None) as app:

        def notices(name):
            return until(lambda: [m["content"] for m in transcript(app, name) if m["type"] == "notice"])

        app.say("a", "The app shows an error when I try to pay by card", user="u"), app.say("b", "又闪退了", user="u")
        assert notices("a") == ["Your ticket is T-1001."] and notices("b")[0].startswith("请重新描述")
        sent = app.get("/v1/messages", conversation_id="a")["data"][::-1]
        assert [(m["sender"], m["type"], m["recipient"], m["hops"]) for m in sent] == [
            ("intake", "report.bug", "quality", 1),
            ("quality", "ticket.requested", "ticketing", 2),
        ]


def test_100000_rows_reach_the_sandbox_byte_for_byte_and_a_partial_sum_is_caught(start, model):
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"constant_memory": True}) as book:
        sheet = book.add_worksheet("Sales")
        for at, row in enumerate(
            [["Our sales"], ["region", "amount"], *([f"r{n % 7}", n / 100] for n in range(100_000))]
        ):
            sheet.write_row(at, 0, row)
    data = saved.getvalue()

    def analyst(option):
        def respond(request):
            move = calling(Call("run_python", code=SCRIPT.format(option)))(request)
            return move if isinstance(move, Call) else json.loads(move)[0]["data"]["output"]

        return respond

    with start(EXAMPLES / "analyst") as app:
        assert app.say("c", "Hello", user="u")["reply"]["content"].startswith("Please attach")
        model.respond = analyst("")
        turn = app.say(
            "c", [{"type": "text", "text": "Sum it"}, {"type": "file", "file": upload(app, data, "u", "sales.xlsx")}]
        )
        checked = "Checked against sales.xlsx Sales: 100,000 rows, amount = 49,999,500.00."
        assert turn["reply"]["content"] == f"{hashlib.sha256(data).hexdigest()}\n\n{checked}"
        assert results_in(model.requests[-1])[0]["data"]["saved"] == ["by region.xlsx"]
        model.respond = analyst(", nrows=5000")
        assert "It read 5,000 rows, and the sheet has 100,000" in app.say("c", "Again")["reply"]["content"]
        model.script(Refuse(401))
        assert "100,000 rows; amount = 49,999,500.00" in app.say("c", "And now?")["reply"]["content"]
        model.respond = lambda request: json.dumps({"answer": "4.6", "file": "a.csv", "rows": 2, "totals": {"n": 4.6}})
        unclear = {"type": "file", "file": upload(app, b"shop;n\nA;1.200\nB;3.400", "u", "a.csv")}
        assert "n cannot be added up. Row 2 has '1.200'" in app.say("d", [unclear], user="u")["reply"]["content"]
