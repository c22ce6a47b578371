import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import toolpane

STATIC = Path(toolpane.__file__).parent / "browser"
CSP = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' http: https:; connect-src 'self'"
DOCUMENTS = {
    "/": (
        "text/html",
        """<!doctype html><html lang="en"><meta charset="utf-8"><title>Surfaces</title>
        <link rel="stylesheet" href="/theme.css"><link rel="stylesheet" href="/page.css">
        <script type="module" src="/surface/element.js"></script><main><h1>Surfaces</h1></main>""",
    ),
    "/page.css": (
        "text/css",
        """body { background: var(--background); color: var(--text); font-family: var(--font) }
        toolpane-surface { margin-bottom: 24px }""",
    ),
    "/dot.svg": ("image/svg+xml", '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>'),
}


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Referer"]))
        if (path := self.path.partition("?")[0]) not in DOCUMENTS:
            return super().do_GET()
        kind, text = DOCUMENTS[path]
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Security-Policy", CSP)
        self.end_headers()
        return self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture(scope="session")
def static():
    return STATIC


@pytest.fixture(scope="module")
def server():
    with Server(("127.0.0.1", 0), partial(Files, directory=STATIC)) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


class Stage:
    """A page that draws surfaces and records their actions."""

    def __init__(self, page):
        self.page = page
        page.evaluate("window.actions = []; addEventListener('action', (event) => actions.push(event.detail))")

    def add(self, surface, **options):
        """Draws a surface below the others."""
        self.surface = surface
        self.page.evaluate(
            """async ([surface, options]) => {
                const { parseJson } = await import("/surface/values.js");
                window.element = document.createElement("toolpane-surface");
                document.querySelector("main").append(element);
                element.show(parseJson(surface), options);
            }""",
            [json.dumps(surface), options],
        )
        self.page.wait_for_function("() => element.shadowRoot.firstChild.checkVisibility()")

    def show(self, *components, model=None, wait=True, **options):
        """Draws a surface in place of the others."""
        self.page.evaluate("document.querySelectorAll('toolpane-surface').forEach((each) => each.remove())")
        self.add({"components": [*components], "data_model": model or {}, "wait_for_action": wait}, **options)

    def __getitem__(self, id):
        return self.page.locator(f'[data-id="{id}"]')

    @property
    def ids(self):
        return self.page.locator("[data-id]").evaluate_all("(nodes) => nodes.map((node) => node.dataset.id)")

    @property
    def actions(self):
        return json.loads(
            self.page.evaluate("import('/surface/values.js').then(({ writeJson }) => writeJson(actions))")
        )

    def answer(self, button="send"):
        """The data model that pressing a button sends."""
        before = len(self.actions)
        self[button].click()
        (action,) = self.actions[before:]
        return action["dataModel"]


@pytest.fixture
def stage(page, server):
    page.goto(server.url)
    return Stage(page)
