import asyncio
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from ada_url import join_url
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select, update

from tests.people import MEMBER, new_address, sign_in, signed_in_as
from tests.sites.setup import PASSWORD, Setup
from toolpane.accounts import attempts, passwords
from toolpane.errors import Refused
from toolpane.server import retention
from toolpane.server.serve import server_pages
from toolpane.sites.authority import OPERATOR
from toolpane.store import tables
from toolpane.web.pages import own_path


def test_a_page_leads_to_sign_in_and_back(org):
    browser = org.browser()
    login = browser.get("/asks?show=1000").headers["location"]
    reply = sign_in(browser, f" {MEMBER.upper()}", path=login)
    assert (reply.headers["location"], signed_in_as(browser)) == ("/asks?show=1000", MEMBER)
    assert all("HttpOnly" in each and "SameSite=lax" in each for each in reply.headers.get_list("set-cookie"))
    assert org.setup.audit(actor=MEMBER)[-1].detail == "password"
    assert org.http.get("/asks").json() == {"error": "Sign in first."}


@given(st.lists(st.sampled_from([*"/\\\t\n .@:", "%2f", "https:", "elsewhere.example"]), max_size=6))
def test_sign_in_never_leads_to_another_origin(pieces):
    assert join_url("https://own.example/login", own_path("".join(pieces))).startswith("https://own.example/")


def test_signing_out_ends_the_session_on_the_server(org):
    browser, copy = org.browser(MEMBER), org.browser()
    copy.cookies = browser.cookies
    assert signed_in_as(copy) == MEMBER
    assert browser.post("/logout?next=//elsewhere.example").headers["location"] == "/"
    assert (signed_in_as(copy), dict(browser.cookies)) == (None, {})


def test_a_session_expires_and_is_then_forgotten(org):
    kept, browser = org.browser(MEMBER), org.browser(MEMBER)
    org.change_row("sessions", browser.cookies["toolpane-session"], expires_at=time.time() - 1)
    assert signed_in_as(browser) is None
    token = org.setup.token(MEMBER, "acme", "pantry")
    expired = select(func.count()).where(tables.sessions.c.expires_at < time.time())
    assert org.setup.write(lambda connection: connection.scalar(expired))
    org.setup.run(lambda core: retention.clean(core.database, 365))
    assert org.setup.write(lambda connection: connection.scalar(expired)) == 0
    assert (signed_in_as(kept), org.accepts(token)) == (MEMBER, True)


def test_tokens_and_sessions_do_not_stand_in_for_each_other(org):
    token, browser = org.setup.token(MEMBER, "acme", "pantry"), org.browser()
    browser.headers["authorization"] = f"Bearer {token}"
    browser.cookies.set("toolpane-session", token)
    assert signed_in_as(browser) is None
    assert not org.accepts(org.session(MEMBER))
    assert org.browser(MEMBER).post("/mcp/pantry", json={}).status_code == 401


def test_replies_do_not_tell_which_addresses_exist(org):
    addresses = [org.newcomer(password=PASSWORD), org.newcomer(), new_address()]

    def replies():
        pairs = [(each, sign_in(org.browser(), each, "not the password")) for each in addresses]
        return {(reply.status_code, re.sub(f'{each}|"form-key" value="[^"]+', "", reply.text)) for each, reply in pairs}

    assert [status for status, _ in replies()] == [401]
    org.setup.write(
        lambda connection: [attempts.spend(connection, f":{each}") for each in addresses * attempts.MAX_ATTEMPTS]
    )
    assert [status for status, _ in replies()] == [429]


def test_guesses_are_counted_across_processes_and_spare_a_known_browser(org):
    email, known, stranger = org.newcomer(password=PASSWORD), org.browser(), org.browser()
    assert sign_in(known, email).status_code == 303
    org.setup.write(
        lambda connection: [attempts.spend(connection, f":{email}") for _ in range(attempts.MAX_ATTEMPTS - 2)]
    )
    with ThreadPoolExecutor(6) as pool:
        burst = pool.map(lambda guess: sign_in(stranger, email, guess).status_code, "abcdef")
    assert sorted(burst) == [401] * 2 + [429] * 4
    assert "Try again in 15 min" in sign_in(stranger, email).text
    assert sign_in(known, email).status_code == 303
    waited = update(tables.sign_in_attempts).values(at=time.time() - attempts.SECONDS)
    org.setup.write(lambda connection: connection.execute(waited).close())
    assert sign_in(stranger, email).status_code == 303


def test_a_new_password_lifts_the_lock_on_every_browser(org):
    email, known = org.newcomer(password=PASSWORD), org.browser()
    assert sign_in(known, email).status_code == 303
    org.setup.write(lambda connection: [attempts.spend(connection, f":{email}") for _ in range(attempts.MAX_ATTEMPTS)])
    for _ in range(attempts.MAX_ATTEMPTS):
        sign_in(known, email, "x" * 1001)
    assert [sign_in(each, email).status_code for each in (known, org.browser())] == [429, 429]
    user_id, _ = org.setup.write(passwords.password_of, email)
    org.setup.write(passwords.replace_password, OPERATOR, user_id, passwords.hash_password("a new password"))
    assert [sign_in(each, email, "a new password").status_code for each in (known, org.browser())] == [303, 303]


def test_strangers_who_fill_the_queue_neither_lock_a_member_out_nor_hold_up_her_browser(tmp_path, monkeypatch):
    (setup := Setup(tmp_path)).site("acme")
    setup.user(MEMBER, "acme", password=PASSWORD)
    monkeypatch.setattr(passwords, "STRANGERS", queue := passwords.Queue(2))

    async def check(core):
        options = {"transport": httpx2.ASGITransport(server_pages(core)), "base_url": core.public_url}
        async with httpx2.AsyncClient(**options) as known, httpx2.AsyncClient(**options) as new:
            await sign_in(known, MEMBER)
            async with queue.turn():
                waiting = asyncio.create_task(sign_in(new, new_address()))
                while not queue.is_full:
                    await asyncio.sleep(0)
                busy = {(await sign_in(new, MEMBER)).status_code for _ in range(attempts.MAX_ATTEMPTS + 1)}
                assert (busy, (await sign_in(known, MEMBER)).status_code) == ({503}, 303)
            assert ((await waiting).status_code, (await sign_in(new, MEMBER)).status_code) == (401, 303)

    setup.run(check)


def test_a_password_typed_as_the_email_is_kept_nowhere(org):
    sign_in(org.browser(), "typed-in-the-wrong-field", "x")
    assert not any(b"wrong-field" in path.read_bytes() for path in org.setup.data.rglob("*") if path.is_file())


def test_passwords_have_a_length_and_one_spelling():
    for bad in ("1234567", "x" * 1001):
        with pytest.raises(Refused, match="at least 8"):
            passwords.hash_password(bad)
    stored = passwords.hash_password("caf\u00e9 noir")
    assert stored.startswith("$argon2id$")
    assert passwords.matches(stored, "cafe\u0301 noir")


@pytest.mark.parametrize("body", ["email=%00", "a=1&" * 10_001, "x" * 5_000_001], ids=["NUL", "fields", "size"])
def test_a_form_past_the_limits_is_refused(org, body):
    assert org.http.post("/login", content=body).status_code in (400, 413)
