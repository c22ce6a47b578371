"""Each client is given only the URL, and a person does the rest in Chromium."""

import asyncio
import json
import queue
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.loopback import service
from tests.people import MEMBER, PANTRY_ID, query_of
from tests.servers import free_port
from tests.sites.setup import PASSWORD


@pytest.fixture
def callback():
    """It redirects again, to another origin. A CSP `form-action` would make Chromium block that."""
    with (
        service(lambda request: (200, {"content-type": "text/html"}, b"<h1>Connected</h1>")) as done,
        service(lambda request: (302, {"location": done.url + request.path}, b"")) as first,
    ):
        yield f"{first.url}/callback"


def sign_in_and_allow(page, url):
    page.goto(url)
    page.get_by_label("Email").fill(MEMBER)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url("**/callback?*")
    return page.url


@contextmanager
def program(node, *command):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(list(map(str, command)), env=node, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


class EntryRow:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.mark.parametrize(("path", "tool"), [("/mcp/pantry", "count-jars"), ("/mcp", "pantry__count-jars")])
def test_python_client(org, page, callback, path, tool):
    to_visit, arrived, kept = queue.Queue(), queue.Queue(), EntryRow()

    async def show(url):
        to_visit.put(url)

    async def wait():
        return AuthorizationCodeResult(**query_of(arrived.get(timeout=30)))

    async def connect(url):
        metadata = OAuthClientMetadata(client_name="Python client", redirect_uris=[callback])
        auth = OAuthClientProvider(url, metadata, kept, show, wait)
        async with (
            httpx2.AsyncClient(auth=auth, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            assert not (await client.call_tool(tool, {"food": "plums"})).is_error
            first, auth.context.token_expiry_time = kept.tokens, 1
            assert not (await client.call_tool(tool, {"food": "plums"})).is_error
            assert kept.tokens.refresh_token != first.refresh_token

    with ThreadPoolExecutor(1) as thread:
        connecting = thread.submit(asyncio.run, connect(org.url + path))
        connecting.add_done_callback(lambda _: to_visit.put(None))
        arrived.put(sign_in_and_allow(page, to_visit.get() or connecting.result()))
        connecting.result()


@pytest.mark.parametrize(("generation", "path"), [(2, f"/forge/{PANTRY_ID}"), (1, "/mcp/pantry/")])
def test_typescript_client(org, page, callback, node, generation, path):
    with program(node, "node", Path(__file__).with_name("connect.mjs"), generation, org.url + path, callback) as client:
        arrived = sign_in_and_allow(page, client.stdout.readline())
        outcome = json.loads(client.communicate(arrived + "\n")[0])
    assert outcome["rotated"]
    assert [bool(each["content"]) and not each.get("isError") for each in outcome["results"]] == [True, True]


def test_conformance_suite(org, page, node, tmp_path):
    options = ["--client-id", org.register().id, "--resource", f"{org.url}/mcp/pantry", "--port", free_port()]
    with program(node, "conformance", "authorization", "--url", org.url, *options, "-o", tmp_path) as suite:
        sign_in_and_allow(page, next(line for line in suite.stdout if line.startswith(f"{org.url}/authorize")))
        printed = suite.stdout.read()
        assert suite.wait() == 0, printed
    checks = [check for path in tmp_path.rglob("checks.json") for check in json.loads(path.read_text())]
    assert {check["status"] for check in checks} == {"SUCCESS"}, checks
    assert "authorization-code-grant" in [check["id"] for check in checks]
