"""Runs the `perdure` command with one fix taken out: `python -m bench.promises.faults FAULT ARGUMENTS...`.

Each patch fails at once if what it replaces has moved.
"""

import sys
from unittest.mock import patch


def forked_approval():
    """A fork may answer a form that follows an approval."""
    patch("perdure.engine.runs.forms._is_for_one_use", lambda *_: False).start()


def stale_approval():
    """An approval counts for values that its maker did not see."""
    patch("perdure.engine.reviews.consent._staleness", lambda *_: None).start()


def fork_onto_taken_id():
    """A fork writes into a conversation that exists and has no turns."""
    from perdure.engine.runs import control
    from perdure.store.work import runs, threads

    class Lenient:
        def __getattr__(self, name):
            return getattr(threads, name)

        def begin(self, tx, *place):
            thread = threads.find_or_begin(tx, *place)
            return None if runs.counts(tx, thread.id)[0] else thread

    patch.object(control, "threads", Lenient()).start()


def notice_by_name():
    """A notice goes to whichever conversation now has the id."""
    from msgspec import structs

    from perdure.engine.runs import notices
    from perdure.store.work import threads

    report_ending = notices.report_ending

    def by_name(tx, run):
        thread = run.origin and threads.find(tx, run.tenant, "conversation", run.origin)
        report_ending(tx, structs.replace(run, origin_id=thread.id) if thread else run)

    patch.object(notices, "report_ending", by_name).start()


def buried_question():
    """A yes agrees to a question although something else was said after it."""
    patch("perdure.store.work.dialogue.follows_directly", lambda *_: True).start()


def second_review():
    """Asking again opens another review."""
    patch("perdure.engine.pending.joining.check_review", lambda *_: None).start()


FAULTS = {
    fault.__name__.replace("_", "-"): fault
    for fault in (forked_approval, stale_approval, fork_onto_taken_id, notice_by_name, buried_question, second_review)
}

if __name__ == "__main__":
    from perdure.cli import main

    FAULTS[sys.argv.pop(1)]()
    main()
