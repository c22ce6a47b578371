"""The ways in which a database fails through no fault of the query. Anyone may read the messages."""

import logging
import time

from toolpane.errors import Unavailable

LOG_EVERY_SECONDS = 10

log = logging.getLogger("toolpane")

_logged_at: dict[type, float] = {}


class Outage(Unavailable):
    """A failure of the database itself. Unless it is `Unconfirmed`, the transaction has left no trace."""

    message: str

    def __init__(self, cause: object = "") -> None:
        super().__init__(self.message)
        # For the operator alone, since it may name hosts.
        self.cause = " ".join(str(cause).split())

    def report(self) -> None:
        """Log it, at most every few seconds: an outage fails every request, and would drown the log."""
        if time.monotonic() >= _logged_at.get(type(self), -LOG_EVERY_SECONDS) + LOG_EVERY_SECONDS:
            _logged_at[type(self)] = time.monotonic()
            log.error("%s (%s)", self.message, self.cause)


class Unreachable(Outage):
    message = "The database cannot be reached. Try again shortly."


class Unwritable(Outage):
    message = "The database's disk is full or failing. Try again once the operator has made room."


class Deleted(Outage):
    message = "The database's file has been deleted or replaced, so nothing can be saved. Tell the server's operator."


class Restoring(Outage):
    message = "The server is restoring a backup, and saves nothing until that is done. Try again in a minute."


class Busy(Outage):
    message = "The database is too busy. Try again shortly."


class Deadlock(Busy):
    """Two transactions waited for each other, and this one was rolled back."""


class Unconfirmed(Outage):
    message = "The database failed while saving a change, which may or may not have been saved. Check before you retry."


class Unrecorded(Outage):
    message = (
        "The call may have taken effect, but the database is down or full, or a backup is being restored. "
        "Check before you repeat it."
    )
