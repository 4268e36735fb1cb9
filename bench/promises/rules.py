"""How a method becomes a rule of the machine."""

from functools import wraps

from hypothesis import strategies as st
from hypothesis.stateful import rule

RULES = {}


class Skip(Exception):
    """The rule has nothing to act on."""


def operation(act):
    """A rule that takes its choices from one drawn number, so what Hypothesis draws never depends on the service."""
    RULES[act.__name__] = act

    @wraps(act, assigned=("__name__", "__qualname__"))
    def step(self, choice):
        self.campaign.perform(self, self.begin_step(act, choice))

    del step.__wrapped__
    return rule(choice=st.integers(0, 2**16))(step)
