"""People's passkeys (WebAuthn), with which they show that they themselves approve, and not just their browser.

A challenge is a signed value that names its purpose, so the server stores none. `webauthn` is imported on first use.
"""

import contextlib
import hashlib
import ipaddress
import secrets
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, delete, select, update

from toolpane import jsontext
from toolpane.accounts import sessions
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.installs import standing
from toolpane.signed import sign, verify
from toolpane.sites.authority import Actor, administer, record, record_change
from toolpane.store.database import insert_new
from toolpane.store.tables import passkeys, sites, standing_approvals, users

MAX_PASSKEYS = 20
CHALLENGE_SECONDS = 300

_IS_REQUIRED = select(sites.c.requires_passkey).where(sites.c.id == bindparam("site"))


class Passkey(Struct, frozen=True):
    # The credential's id, in base64url.
    id: str
    name: str
    public_key: bytes
    sign_count: int
    created_at: float
    used_at: float | None


class RelyingParty:
    """This server, as authenticators know it. A passkey works only at the host name for which it was made."""

    def __init__(self, public_url: str, key: str) -> None:
        url = urlsplit(public_url.lower())
        self._key, self._host = key, url.hostname or ""
        self._origin = f"{url.scheme}://{url.netloc}".removesuffix(":443" if url.scheme == "https" else ":80")

    @property
    def fault(self) -> str | None:
        """Why no passkey can work here, if none can."""
        try:
            ipaddress.ip_address(self._host)
        except ValueError:
            return None
        return (
            "Passkeys need a host name, and this server is at an IP address. "
            "Its operator can set `TOOLPANE_PUBLIC_URL` to `https://HOST` or `http://localhost:PORT`."
        )

    def creation_options(self, person: Actor, held: list[Passkey]) -> dict[str, Any]:
        from webauthn import generate_registration_options
        from webauthn.helpers import options_to_json_dict, structs

        options = generate_registration_options(
            rp_id=self._host,
            rp_name="Toolpane",
            user_id=person.id.encode(),
            user_name=person.email,
            challenge=self._challenge(["add", person.id]),
            timeout=CHALLENGE_SECONDS * 1000,
            exclude_credentials=_descriptors(held),
            authenticator_selection=structs.AuthenticatorSelectionCriteria(
                resident_key=structs.ResidentKeyRequirement.PREFERRED,
                user_verification=structs.UserVerificationRequirement.REQUIRED,
            ),
        )
        return options_to_json_dict(options)

    def created(self, person: Actor, name: str, credential: str) -> Passkey:
        """Check what a browser made of `creation_options`."""
        from webauthn import helpers, verify_registration_response

        with _refusing():
            parsed = helpers.parse_registration_credential_json(credential)
            expected = self._expected(parsed.response.client_data_json, ["add", person.id])
            made = verify_registration_response(credential=parsed, **expected)
        passkey_id = helpers.bytes_to_base64url(made.credential_id)
        return Passkey(passkey_id, name.strip(), made.credential_public_key, made.sign_count, time.time(), None)

    def request_options(self, held: list[Passkey], purpose: object) -> dict[str, Any]:
        from webauthn import generate_authentication_options
        from webauthn.helpers import options_to_json_dict, structs

        options = generate_authentication_options(
            rp_id=self._host,
            challenge=self._challenge(purpose),
            timeout=CHALLENGE_SECONDS * 1000,
            allow_credentials=_descriptors(held),
            user_verification=structs.UserVerificationRequirement.REQUIRED,
        )
        return options_to_json_dict(options)

    def asserted(self, held: list[Passkey], purpose: object, assertion: str) -> tuple[Passkey, int]:
        """Check what a browser made of `request_options`. Returns the passkey that signed, and its new count."""
        from webauthn import helpers, verify_authentication_response

        with _refusing():
            parsed = helpers.parse_authentication_credential_json(assertion)
            if not (passkey := next((each for each in held if each.id == parsed.id), None)):
                raise Forbidden("That is not one of your passkeys. It may have been removed.")
            checked = verify_authentication_response(
                credential=parsed,
                credential_public_key=passkey.public_key,
                credential_current_sign_count=passkey.sign_count,
                **self._expected(parsed.response.client_data_json, purpose),
            )
        return passkey, checked.new_sign_count

    def _challenge(self, purpose: object) -> bytes:
        return sign(self._key, _label(purpose), secrets.token_urlsafe(16)).encode()

    def _expected(self, client_data: bytes, purpose: object) -> dict[str, Any]:
        from webauthn.helpers import parse_client_data_json

        challenge = parse_client_data_json(client_data).challenge
        if not verify(self._key, _label(purpose), challenge.decode(errors="replace"), CHALLENGE_SECONDS):
            raise Forbidden("The passkey was used too long ago, or for something else than this. Look, and try again.")
        where = {"expected_rp_id": self._host, "expected_origin": self._origin}
        return where | {"expected_challenge": challenge, "require_user_verification": True}


def _label(purpose: object) -> str:
    return f"passkey {hashlib.sha256(jsontext.encode_sorted(purpose)).hexdigest()}"


def _descriptors(held: list[Passkey]) -> list[Any]:
    from webauthn.helpers import base64url_to_bytes, structs

    return [structs.PublicKeyCredentialDescriptor(base64url_to_bytes(each.id)) for each in held]


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    from webauthn.helpers.exceptions import WebAuthnException

    try:
        yield
    # The library lets the errors of its decoders through.
    except (WebAuthnException, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Forbidden(f"The passkey was not accepted: {str(error)[:200]}") from None


def held_by(connection: Connection, user_id: str) -> list[Passkey]:
    query = select(*passkeys.c[Passkey.__struct_fields__]).filter_by(user_id=user_id).order_by(passkeys.c.created_at)
    return [Passkey(*row) for row in connection.execute(query)]


def holders_among(connection: Connection, emails: list[str]) -> set[str]:
    return set(connection.scalars(select(users.c.email).join(passkeys).where(users.c.email.in_(emails))))


def require_room(connection: Connection, person: Actor, cookie: str) -> list[Passkey]:
    """Refuse someone who may not add a passkey now. Returns those that they have."""
    if not ((session := sessions.find(connection, cookie)) and session.is_fresh):
        raise Forbidden("Adding a passkey needs a fresh sign-in. Reload this page, and sign in again.")
    if len(held := held_by(connection, person.id)) >= MAX_PASSKEYS:
        raise Refused(f"You have {MAX_PASSKEYS} passkeys, which is the limit. Remove one first.")
    return held


def add(connection: Connection, person: Actor, cookie: str, passkey: Passkey) -> None:
    # A reset takes this lock too, so it either ends the session first or clears this passkey.
    connection.execute(select(users.c.id).filter_by(id=person.id).with_for_update(key_share=True)).close()
    require_room(connection, person, cookie)
    if not (0 < len(passkey.name) <= 100 and passkey.name.isprintable()):
        raise Refused("Name the passkey's device, in up to 100 characters on one line.")
    if not insert_new(connection, passkeys, user_id=person.id, **asdict(passkey)):
        raise Refused("This passkey has been added already.")
    record(connection, person, "add passkey", target=passkey.name)


def remove(connection: Connection, person: Actor, passkey_id: str) -> None:
    removed = delete(passkeys).filter_by(id=passkey_id, user_id=person.id).returning(passkeys.c.name)
    if (name := connection.scalar(removed)) is None:
        raise NotFound("You have no such passkey. It may have been removed already.")
    record(connection, person, "remove passkey", target=name)


def clear(connection: Connection, actor: Actor, user_id: str) -> int:
    """Remove all of someone's passkeys, and return how many there were. The caller vouches for the right to."""
    if count := connection.execute(delete(passkeys).filter_by(user_id=user_id)).rowcount:
        email = connection.scalar(select(users.c.email).filter_by(id=user_id))
        record(connection, actor, "clear passkeys", target=email)
    return count


def note_use(connection: Connection, passkey: Passkey, sign_count: int) -> None:
    """Of two requests that race with one assertion, one gets past this."""
    unchanged = update(passkeys).filter_by(id=passkey.id, used_at=passkey.used_at)
    if not connection.execute(unchanged.values(sign_count=sign_count, used_at=time.time())).rowcount:
        raise Forbidden("That passkey has just been used for something else, or removed. Try again.")


def is_required(connection: Connection, site_id: str) -> bool:
    """Whether every approval in a site needs a passkey."""
    return bool(connection.scalar(_IS_REQUIRED, {"site": site_id}))


def set_required(connection: Connection, actor: Actor, site_id: str, party: RelyingParty, required: bool) -> None:
    administer(connection, actor, site_id)
    if required == is_required(connection, site_id):
        return
    if required and party.fault:
        raise Refused(party.fault)
    if required:
        # They may have been given without one.
        standing.end(connection, actor, standing_approvals.c.site_id == site_id)
    connection.execute(update(sites).filter_by(id=site_id).values(requires_passkey=required))
    record_change(connection, actor, "require passkeys" if required else "stop requiring passkeys", site_id)
