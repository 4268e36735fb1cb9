"""A deletion that has cancelled turns goes through."""

from perdure.testing import until
from tests.support import ROOT, calls, fresh, send_only


def test_deletion_waits_for_a_payment_under_way_and_begins_no_queued_turn(start):
    with start(ROOT / "tests" / "apps" / "payroll") as payroll:
        user = fresh()
        for _ in range(3):
            send_only(payroll, user, "slow", user=user)
        until(lambda: calls(payroll, user))
        assert payroll.http.delete(f"/v1/conversations/{user}").status_code == 200
        assert payroll.http.get(f"/v1/conversations/{user}").status_code == 404
        assert len(calls(payroll, user)) == 1
