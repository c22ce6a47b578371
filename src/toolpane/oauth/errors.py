"""Refusals that a client reads."""

from toolpane.errors import Refused


class OAuthError(Refused):
    def __init__(self, code: str, description: str) -> None:
        super().__init__(description)
        self.code = code
        self.status = 401 if code == "invalid_client" else 400

    @property
    def fields(self) -> dict[str, str]:
        return {"error": self.code, "error_description": str(self)}


class TooManyFailures(OAuthError):
    """It keeps the failure's own code, by which a client knows to register or connect again."""

    def __init__(self, code: str, minutes: int) -> None:
        super().__init__(code, f"Too many requests like this one have failed. Connect again, or wait {minutes} min.")
        self.status, self.seconds = 429, minutes * 60
