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
