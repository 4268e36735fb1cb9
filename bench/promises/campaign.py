"""Running the machine for a number of operations, and counting them."""

import itertools
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, Phase, Verbosity, seed, settings
from hypothesis.errors import FlakyStrategyDefinition
from hypothesis.stateful import run_state_machine_as_test

from bench.promises.callers import letters
from bench.promises.checks import Bystander
from bench.promises.machine import Promises
from bench.promises.rules import RULES
from bench.promises.service import running

# A backup copies the whole store, so the service begins afresh after this many operations.
ROUND = 5000
# What each round may spend on the rules that take seconds.
ALLOWANCE = {"deaths": 1, "backups": 10, "restores": 1}
SETTINGS = settings(
    max_examples=10**9,
    stateful_step_count=500,
    phases=[Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)


class Halt(BaseException):
    """Leaves Hypothesis at once. It would otherwise replay a failure, on a service that has moved on."""


class Campaign:
    def __init__(self, operations, seed, without=None, every_rule=False, progress=lambda campaign: None):
        """With `every_rule`, it goes on past `operations` until each rule has made a request."""
        self.seed = seed
        self.counts = Counter(dict.fromkeys(RULES, 0))
        self.seconds = Counter()
        # The broken promise, after the requests that led to it.
        self.failure = None
        self.operations = operations
        self._without = without
        self._every_rule = every_rule
        self._progress = progress
        self._serials = itertools.count()
        self._began = time.monotonic()

    @property
    def done(self):
        return self.counts.total()

    @property
    def elapsed(self):
        return time.monotonic() - self._began

    @property
    def is_over(self):
        is_enough = self.done >= self.operations and (not self._every_rule or all(self.counts.values()))
        return is_enough or self.failure is not None

    def run(self):
        while not self.is_over:
            self._allowance = Counter(ALLOWANCE)
            self._round_ends = self.done + ROUND
            with running(self._without) as self.service, suppress(Halt):
                self.bystander = Bystander(self.service)
                machine = seed(f"{self.seed} {self.done}")(lambda: Promises(self))
                try:
                    run_state_machine_as_test(machine, settings=SETTINGS)
                except FlakyStrategyDefinition as error:
                    # Hypothesis objects if an example halts where an earlier one with the same beginning went on.
                    if not isinstance(error.__context__, Halt):
                        raise
        return self

    def serial(self):
        return letters(next(self._serials))

    def has(self, what):
        return self._allowance[what] > 0

    def take(self, what):
        self._allowance[what] -= 1
        return self._allowance[what] >= 0

    def perform(self, machine, act):
        began = time.monotonic()
        try:
            is_made = machine.perform(act)
        except Exception as error:
            self.counts[act.__name__] += 1
            self._fail(machine, error)
        if is_made:
            self.counts[act.__name__] += 1
            self.seconds[act.__name__] += time.monotonic() - began
            self._progress(self)
        if self.is_over or self.done >= self._round_ends:
            raise Halt

    def finish(self, machine):
        """A step looks at what it touched, so an example ends with a look at everything."""
        if self.failure is None and not isinstance(sys.exc_info()[1], KeyboardInterrupt):
            try:
                machine.check_everything()
            except Exception as error:
                self._fail(machine, error)

    def _fail(self, machine, error):
        cause = str(error) if isinstance(error, AssertionError) else "".join(traceback.format_exception(error))
        log = self.service.log[-2000:]
        self.failure = "\n".join(["The service's log ends:", log, "The requests:", *machine.trail, "", cause])
        raise Halt
