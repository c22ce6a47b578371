"""The OAuth 2.1 server, through which a person lets an MCP client act for them in one site, or one of its apps."""

from toolpane.errors import Refused


class OAuthError(Refused):
    """A refusal that a client reads, with its error code (RFC 6749, 5.2)."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(description)
        self.code = code
        self.status = 401 if code == "invalid_client" else 400

    @property
    def fields(self) -> dict[str, str]:
        return {"error": self.code, "error_description": str(self)}
