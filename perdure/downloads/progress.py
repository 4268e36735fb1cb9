"""Progress in the log, where `perdure dev` shows it beside its spinner."""

import logging
import time

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 2


class Progress:
    def __init__(self, label: str) -> None:
        self._label = label
        self._shown_at = time.monotonic()

    def show(self, state: str) -> None:
        now = time.monotonic()
        if now - self._shown_at >= INTERVAL_SECONDS:
            self._shown_at = now
            log.info("%s: %s", self._label, state, extra={"transient": True})
