"""Signs a value that a browser or a client holds for us and hands back. They can read it, and cannot change it."""

from typing import Any

from itsdangerous import BadData, URLSafeTimedSerializer


def sign(key: str, purpose: str, value: Any) -> str:
    return _serializer(key, purpose).dumps(value)


def verify(key: str, purpose: str, token: str, max_seconds: int | None = None) -> Any:
    """Return the value, or None if the token was not signed for this purpose, or is too old."""
    try:
        return _serializer(key, purpose).loads(token.encode(errors="replace"), max_seconds)
    except BadData:
        return None


def _serializer(key: str, purpose: str) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(key, purpose, signer_kwargs={"digest_method": "sha256", "key_derivation": "hmac"})
