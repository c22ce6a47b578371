"""The exceptions whose messages are written for the person or model that gets them."""

from collections.abc import Mapping


class ToolError(Exception):
    """Raise this in a handler to fail the call with a message that the caller may read."""


class PlacedError(Exception):
    """An app failed, and the message names its file and line. A Python traceback would add nothing."""


class Refused(Exception):
    """Toolpane will not do what was asked. The message names the cause, and the fix if there is one."""

    status = 400
    # What a JSON reply has beside the message.
    details: Mapping[str, object] = {}


class Unauthorized(Refused):
    """The request has no credential, or one that does not work here."""

    status = 401


class Forbidden(Refused):
    status = 403


class NotFound(Refused):
    """The thing does not exist, or the one who asks may not know that it does."""

    status = 404


class Conflict(Refused):
    """The request rests on a state that has since changed."""

    status = 409


class TooMany(Refused):
    status = 429


class Unavailable(Refused):
    """The request is not at fault, and may work later."""

    status = 503


class NotConnected(Refused):
    """A product lacks the base URL or the credential that a request needs."""

    status = 409
