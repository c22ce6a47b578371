"""Our cookies. No script can read one, and under HTTPS no other host can plant one."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from toolpane.signed import sign, verify
from toolpane.web.pages import core_of


class Cookie:
    def __init__(self, name: str, seconds: int) -> None:
        self._name = name
        self._seconds = seconds

    def get(self, request: Request) -> str:
        return request.cookies.get(self._full_name(request), "")

    def set(self, request: Request, response: Response, value: str) -> None:
        """An empty value removes the cookie."""
        # Not `Strict`: a client or the provider sends people here from another site.
        name, seconds = self._full_name(request), self._seconds if value else 0
        response.set_cookie(name, value, seconds, secure=_is_secure(request), httponly=True, samesite="lax")

    def seal(self, request: Request, response: Response, value: Any) -> None:
        self.set(request, response, sign(core_of(request).vault.key, f"cookie {self._name}", value))

    def unseal(self, request: Request) -> Any:
        return verify(core_of(request).vault.key, f"cookie {self._name}", self.get(request), self._seconds)

    def _full_name(self, request: Request) -> str:
        return f"{'__Host-' if _is_secure(request) else ''}toolpane-{self._name}"


def _is_secure(request: Request) -> bool:
    return core_of(request).public_url.startswith("https:")
