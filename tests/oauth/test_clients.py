import datetime
import json
import secrets
import ssl
import time
from ipaddress import ip_address

import pytest
from cachetools import TLRUCache
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import delete, func, insert, select

from tests.loopback import service
from tests.people import CALLBACK, MEMBER, VERIFIER, OAuthClient, organisation
from tests.sites.setup import Setup
from toolpane.oauth import clients
from toolpane.store import tables

BOTH = ["authorization_code", "refresh_token"]


@pytest.mark.parametrize(
    ("asked", "grants"),
    [
        ({}, BOTH),
        ({"grant_types": [*BOTH, "urn:ietf:params:oauth:grant-type:device_code"]}, BOTH),
        ({"grant_types": ["authorization_code"]}, BOTH[:1]),
        ({"scope": None, "client_name": None, "token_endpoint_auth_method": None, "logo_uri": ""}, BOTH),
        ({"token_endpoint_auth_method": "private_key_jwt", "scope": "unheard-of"}, BOTH),
    ],
)
def test_registration_succeeds_with_the_supported_subset(org, member, asked, grants):
    client = org.register(**asked)
    assert (client.registered["grant_types"], client.registered["token_endpoint_auth_method"]) == (grants, "none")
    assert org.accepts(client.connect(member)["access_token"])


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        "JavaScript:alert(1)",
        " javascript:alert(1)",
        "data:text/html,hello",
        "file:///tmp/x",
        "http://client.example/cb",
        "https://client.example/cb#fragment",
        "https://known.example@client.example/",
        "/relative",
    ],
)
def test_unsafe_redirects_are_refused(org, uri):
    reply = org.http.post("/register", json={"redirect_uris": [CALLBACK, uri]})
    assert (reply.status_code, reply.json()["error"]) == (400, "invalid_redirect_uri")


@pytest.mark.parametrize(
    "metadata",
    [[], {}, {"redirect_uris": [CALLBACK] * 21}, {"redirect_uris": [CALLBACK], "padding": "x" * 16_000}],
)
def test_bad_or_large_metadata_is_refused(org, metadata):
    reply = org.http.post("/register", json=metadata)
    assert (reply.status_code, reply.json()["error"]) == (400, "invalid_client_metadata")


def test_no_number_of_registrations_ends_a_sign_in_under_way_or_shuts_out_the_next(org, member):
    def count():
        return org.setup.write(lambda connection: connection.scalar(select(func.count()).select_from(tables.clients)))

    early = org.register()
    row = {"name": "flood", "redirect_uris": [CALLBACK], "created_at": time.time()}
    flood = [row | {"id": f"flood{number}"} for number in range(clients.MAX_NEVER_ALLOWED)]
    org.setup.write(lambda connection: connection.execute(insert(tables.clients), flood).close())
    try:
        stored, late, secretive = count(), org.register(), org.register(token_endpoint_auth_method="client_secret_post")
        assert late.id != org.register().id and count() == stored
        for client in (early, late, late):
            assert org.accepts(client.refresh(client.connect(member)).json()["access_token"])
        code = secretive.code(member)
        assert secretive.redeem(code).json()["error"] == "invalid_client"
        assert secretive.redeem(code, client_secret=secretive.registered["client_secret"]).status_code == 200
        assert "not registered" in member.get(late.path(client_id=late.id[:-5])).text
        long = {"redirect_uris": [f"https://client.example/{secrets.token_hex(200)}" for _ in range(20)]}
        assert org.http.post("/register", json=long).json()["error"] == "temporarily_unavailable"
    finally:
        org.setup.write(lambda connection: connection.execute(delete(tables.clients).filter_by(name="flood")).close())


def test_a_client_with_a_secret_must_show_it(org, member):
    client = org.register(token_endpoint_auth_method="client_secret_basic")
    code, secret = client.code(member), client.registered["client_secret"]
    for wrong in (client.redeem(code), client.redeem(code, client_secret="wrong")):
        assert (wrong.status_code, wrong.json()["error"]) == (401, "invalid_client")
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER}
    tokens = org.http.post("/token", data=form, auth=(client.id, secret)).json()
    assert client.refresh(tokens, client_secret=secret).status_code == 200


def certificate(path):
    """One that vouches for itself and for 127.0.0.1."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return path


def publish(request):
    url = f"https://{request.headers['host']}{request.path}"
    document = {"client_id": url, "client_name": "Published", "redirect_uris": [CALLBACK]} | {
        "/copy": {"client_id": url.replace("copy", "client.json")},
        "/large": {"padding": "x" * 16_000},
        "/nameless": {"client_name": None},
        "/keyed": {"token_endpoint_auth_method": "private_key_jwt"},
    }.get(request.path, {})
    headers = {"location": "/client.json", "cache-control": request.path.partition("?")[2]}
    return 302 if request.path == "/moved" else 200, headers, json.dumps(document).encode()


@pytest.fixture(scope="module")
def publisher(tmp_path_factory):
    """A host with clients' documents, and a server that trusts its certificate and may fetch from it."""
    folder, tls = tmp_path_factory.mktemp("documents"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem := certificate(folder / "tls.pem"))
    with service(publish) as host, pytest.MonkeyPatch.context() as patch:
        accept = host.socket.accept
        host.get_request = lambda: (tls.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
        patch.setenv("SSL_CERT_FILE", str(pem))
        with organisation(folder / "data", allow_hosts=host.host) as org:
            patch.undo()
            yield host, org, org.browser(MEMBER)


def published(org, host, path):
    return OAuthClient(org, {"client_id": f"https://{host.host}{path}", "redirect_uris": [CALLBACK]})


def test_a_client_can_be_named_by_the_url_of_its_document(publisher):
    host, org, member = publisher
    client = published(org, host, "/client.json")
    screen = member.get(client.path()).text
    assert "Published" in screen
    assert f"name comes from <b>{host.host}</b>" in screen
    assert org.accepts(client.refresh(client.connect(member)).json()["access_token"])
    assert member.get(client.path(redirect_uri="https://client.example/cb")).status_code == 400


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/copy", "is not that URL"),
        ("/large", "over the limit"),
        ("/moved", "status 302"),
        ("/nameless", "needs a <code>client_name</code>"),
        ("/keyed", "must support"),
        ("/a/../client.json", "dot segment"),
        ("", "needs a path"),
    ],
)
def test_a_bad_document_is_refused(publisher, path, cause):
    host, org, member = publisher
    reply = member.get(published(org, host, path).path())
    assert reply.is_error
    assert cause in reply.text


@pytest.mark.parametrize(("path", "fetches"), [("/a", 1), ("/a?max-age=60", 1), ("/a?no-store", 3), ("/nameless", 3)])
def test_a_valid_document_is_kept_as_its_headers_say(publisher, path, fetches):
    host, org, member = publisher
    host.requests.clear()
    for _ in range(3):
        member.get(published(org, host, path).path())
    assert len(host.requests) == fetches


def test_only_the_latest_documents_are_kept(publisher, tmp_path, monkeypatch):
    host, org, _ = publisher
    monkeypatch.setenv("SSL_CERT_FILE", str(org.setup.data.parent / "tls.pem"))
    monkeypatch.setattr(clients, "_documents", TLRUCache(2, clients._documents.ttu))
    host.requests.clear()

    async def find_each(core):
        for name in "abacab":
            await clients.find(core.vault, core.egress, f"https://{host.host}/{name}")

    Setup(tmp_path, allow_hosts=host.host).run(find_each)
    assert [each.path for each in host.requests] == ["/a", "/b", "/c", "/b"]


def test_no_document_is_fetched_for_a_stranger_or_from_a_private_host(publisher, org, member):
    host, allowing, _ = publisher
    host.requests.clear()
    assert allowing.browser().get(published(allowing, host, "/client.json").path()).next_request.url.path == "/login"
    assert "TOOLPANE_ALLOW_HOSTS" in member.get(published(org, host, "/client.json").path()).text
    assert host.requests == []
