"""The rules for what customers say: confirmations, asking again, withdrawal, and asking for a person."""

from bench.promises.rules import Skip, operation

HEDGES = ("ok wait, do not pay yet", "sure, but only if it is free", "yes, but the other booking", "no")


class DialogueRules:
    def pick_live(self, wanted=lambda conversation: True):
        """One in which a message is read at once, and not as the answer to a form."""
        return self.pick_conversation(lambda each: each.turns and not (each.is_paused or each.form) and wanted(each))

    @operation
    def ask_to_confirm(self):
        conversation = self.pick_conversation(lambda each: not each.is_paused)
        self.send("offer", conversation.name, conversation.user, content="offer")

    def pick_offer(self):
        """Also one that has been answered, is only a copy, or has been talked past."""
        conversation = self.pick_live(lambda each: any(turn.kind == "offer" for turn in each.turns[-3:]))
        return conversation, [turn for turn in conversation.turns if turn.kind == "offer"][-1]

    @operation
    def agree(self):
        conversation, _ = self.pick_offer()
        self.send("yes", conversation.name, conversation.user, content=self.pick(["yes", "好的", "Sure, go ahead!"]))

    @operation
    def press_button(self):
        conversation, offer = self.pick_offer()
        if offer.confirmation_id is None:
            raise Skip
        block = {"type": "confirmation", "id": offer.confirmation_id, "agree": True}
        self.send("button", conversation.name, conversation.user, content=[block], about=offer)

    @operation
    def hedge(self):
        self.rarely(0.5)
        conversation, _ = self.pick_offer()
        self.send("hedge", conversation.name, conversation.user, content=self.pick(HEDGES))

    @operation
    def ask_again(self):
        conversation = self.pick_live(lambda each: each.requests)
        self.send(
            "refund", conversation.name, conversation.user, content="refund", about=self.pick(conversation.requests)
        )

    @operation
    def withdraw(self):
        self.rarely(0.5)
        conversation = self.pick_live(
            lambda each: len(each.requests) == 1 and not (each.offer or each.interrupted or each.is_fork)
        )
        words = self.pick(
            ["cancel the refund", "不要退款了"] + ["Please withdraw my request"] * (not conversation.awaits_person)
        )
        self.send("withdraw", conversation.name, conversation.user, content=words)

    @operation
    def ask_for_person(self):
        self.rarely(0.5)
        conversation = self.pick_conversation(lambda each: each.spoke_last)
        self.expect(
            7, [200], self.acting_for(conversation.user), "POST", f"/v1/conversations/{conversation.name}/handover"
        )
        if not conversation.awaits_person and not conversation.is_held:
            conversation.awaits_person = True
            conversation.hear()

    @operation
    def do_without_person(self):
        self.rarely(0.5)
        conversation = self.pick_conversation(lambda each: each.awaits_person)
        path = f"/v1/conversations/{conversation.name}/handover"
        self.expect(7, [200], self.acting_for(conversation.user), "DELETE", path)
        conversation.awaits_person = False
        conversation.hear()

    @operation
    def take_over(self):
        is_asked = any(each.awaits_person for each in self.tenant.conversations.values())
        self.rarely(1 if is_asked else 0.15)
        conversation = self.pick_conversation(
            lambda each: each.spoke_last and each.awaits_person == is_asked and not (each.is_paused or each.is_held)
        )
        # Several cancelled turns may end in any order.
        if len(conversation.open_turns) > 1 and not is_asked:
            raise Skip
        self.expect(7, [200], self.callers.admin, "POST", f"/v1/conversations/{conversation.name}/takeover")
        self.model.take_over(conversation)

    @operation
    def hand_back(self):
        conversation = self.pick_conversation(lambda each: each.is_held)
        self.expect(7, [200], self.callers.admin, "POST", f"/v1/conversations/{conversation.name}/handback")
        conversation.is_held = False
        conversation.hear()
