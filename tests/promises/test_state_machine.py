"""A short run of the state machine in bench/promises."""

from bench.promises.campaign import Campaign


def test_every_promise_holds_while_every_rule_is_used():
    campaign = Campaign(operations=1000, seed=1, every_rule=True).run()
    assert campaign.failure is None, campaign.failure
    assert all(campaign.counts.values())
